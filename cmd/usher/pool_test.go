package main

import (
	"testing"
	"time"
)

func TestWindowOpensAtTheNextSuchTimeOfDay(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 30, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"12:00":                "2030-01-31T12:00:00+01:00",
		"08:45":                "2030-02-01T08:45:00+01:00",
		"2030-03-01 09:00":     "2030-03-01T09:00:00+01:00",
		"2030-03-01T09:00:00Z": "2030-03-01T09:00:00Z",
	} {
		if at, err := parseOpening(text, now); err != nil || at.Format(time.RFC3339) != want {
			t.Errorf("%s: got %s (%v), want %s", text, at, err, want)
		}
	}
	if _, err := parseOpening("nine", now); err == nil {
		t.Error("nine was taken for a time")
	}
}
