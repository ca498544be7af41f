package main

import (
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/wire"
)

func TestEachTakesRangesListsAndText(t *testing.T) {
	for text, want := range map[string]string{
		"1..200":         `{"from":1,"step":1,"to":200}`,
		"-10..10:5":      `{"from":-10,"step":5,"to":10}`,
		"1..3, 7":        `[1,2,3,"7"]`,
		"08..10":         `["08","09","10"]`,
		"0.1,1e-3":       `["0.1","1e-3"]`,
		"../a,v1..v2":    `["../a","v1..v2"]`,
		`["a,b", [1.0]]`: `["a,b",[1.0]]`,
	} {
		if got, err := parseValues(text); err != nil || asText(got) != want {
			t.Errorf("%s gives %s and %v", text, asText(got), err)
		}
	}
}

func TestOnlyAnOutcomeEndsTheNameInAfter(t *testing.T) {
	for text, want := range map[string]wire.After{
		"a:b": {Request: "a:b"}, "a:b:ended": {Request: "a:b", On: "ended"}, "a:failed:completed": {Request: "a:failed", On: "completed"},
	} {
		if got, err := parseAfter([]string{text}); err != nil || got[0] != want {
			t.Errorf("%s gives %v and %v", text, got, err)
		}
	}
}

func TestWrongBatchFlagsAreRefusedBeforeAnyCall(t *testing.T) {
	t.Setenv("USHER_LABEL", "meant=for-submit")
	for args, want := range map[string]string{
		"submit t --each n":                     "takes name=value",
		"submit t --each n=5..1":                "write 1..5",
		"submit t --each n=0.1..0.5":            "not a range of whole numbers",
		"submit t --each n=1..":                 "not a range of whole numbers",
		"submit t --each n=1,,2":                "a value is empty",
		"submit t --each n=1..99999999999":      "at most 100000 members",
		"submit t --each n=1 --each n=2":        "given twice",
		"submit t --each n=1 --each-file f":     "Usage: usher submit",
		"submit t --each-file /no/such.csv":     "no such file",
		"submit t --max-running 3":              "needs --each",
		"submit t --after :failed":              "takes a request's ID or name",
		"submit t --each-file - --input-file -": "--input-file",
		"status --since 2026":                   "how long ago",
		"release":                               "give a request's ID or name",
		"retry --owner ann":                     "give a request's ID or name",
		"wait one --label a=b":                  "not both",
	} {
		if _, message, status := usher(t, append(strings.Fields(args), "--addr", "ftp://none")...); status != exitUsage || !strings.Contains(message, want) {
			t.Errorf("usher %s: status %d, message %q", args, status, message)
		}
	}
}

func TestATimeIsLocalUnlessItHasAZone(t *testing.T) {
	for text, want := range map[pastTime]time.Time{
		"2030-01-31":                time.Date(2030, 1, 31, 0, 0, 0, 0, time.Local),
		"2030-01-31 09:00":          time.Date(2030, 1, 31, 9, 0, 0, 0, time.Local),
		"2030-01-31T09:00:00+02:00": time.Date(2030, 1, 31, 7, 0, 0, 0, time.UTC),
	} {
		if got := text.time(); !got.Equal(want) {
			t.Errorf("%s is %s", text, got)
		}
	}
}
