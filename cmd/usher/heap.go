package main

import (
	"os"
	"runtime/debug"
)

// ballast is never written, so it takes no real memory.
var ballast []byte //nolint:unused // being reachable is its whole job

// tuneCollector lets garbage grow to 32 MB plus a third of what is in use. By
// default a replica under load, whose heap is small, would collect a hundred
// times a second, and one with thousands of streams would double in size. An
// operator's own settings come first.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 3*32<<20)
		debug.SetGCPercent(33)
	}
}
