package console

import (
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/wire"
)

func TestComingTimesAreInTheSchedulesZoneAcrossAChangeOfTheClocks(t *testing.T) {
	s := wire.Schedule{Crons: []string{"30 2 * * *"}, TimeZone: "Europe/Berlin", NextAt: time.Date(2030, time.March, 30, 1, 30, 0, 0, time.UTC)}
	var got []string
	for _, next := range comingTimesOf(s) {
		got = append(got, next.Format("2 15:04 MST"))
	}
	if want := "30 02:30 CET, 31 03:00 CEST, 1 02:30 CEST, 2 02:30 CEST, 3 02:30 CEST"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
