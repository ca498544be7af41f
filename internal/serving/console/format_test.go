package console

import (
	"testing"
	"time"
)

func TestALongSpanIsRoundedToTheNearest(t *testing.T) {
	for d, want := range map[time.Duration]string{
		119 * time.Second:           "1 min",
		3*time.Hour - time.Second:   "3 h",
		90 * time.Minute:            "1 h 30 min",
		144*time.Hour - time.Second: "6 days",
		155 * time.Hour:             "6 days",
	} {
		if got := span(d); got != want {
			t.Errorf("%s reads %q, want %q", d, got, want)
		}
	}
}
