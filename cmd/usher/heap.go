package main

import (
	"os"
	"runtime/debug"
)

// ballast is never written, so it takes no real memory. It is in pieces because Go
// clears all of an allocation that begins on a page that was used before.
var ballast [4 * 32]*[1 << 20]byte

// tuneCollector lets garbage grow to 32 MB plus a quarter of what is in use. By
// default a replica under load, whose heap is small, would collect a hundred
// times a second, and one with thousands of streams would double in size. An
// operator's own settings come first.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		for i := range ballast {
			ballast[i] = new([1 << 20]byte)
		}
		debug.SetGCPercent(25)
	}
}
