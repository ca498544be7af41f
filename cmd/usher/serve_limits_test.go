package main

import (
	"strings"
	"testing"
)

func TestANegativeLimitIsRefused(t *testing.T) {
	if _, message, status := usher(t, "serve", "--caller-turns", "-1"); status != exitUsage || !strings.Contains(message, "--caller-turns") {
		t.Errorf("status %d, message %q", status, message)
	}
}
