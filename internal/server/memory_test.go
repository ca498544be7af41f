package server

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/server/doctor"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestTheLogWarnsAtOnceAsRedisFillsAndDoesNotChatter(t *testing.T) {
	var log strings.Builder
	client := teststack.Redis(t)
	client.SetRange(t.Context(), "ballast", 20<<20, "x")
	m := &memoryWatch{redis: doctor.Options{Redis: client}, log: slog.New(slog.NewTextHandler(&log, nil))}
	now := time.Now()
	m.measure(t.Context(), now)
	used := m.latest.Load().Used
	for i, step := range []struct {
		percent         int64
		after           time.Duration
		warning, logged string
	}{
		{70, 0, "", ""},
		{88, 0, redisNearlyFull, redisNearlyFull},
		{88, time.Hour, redisNearlyFull, ""},
		{120, 0, redisFull, redisFull},
		{88, time.Second, redisNearlyFull, ""},
		{120, time.Second, redisFull, ""},
		{50, quietTime, "", "to spare"},
	} {
		client.ConfigSet(t.Context(), "maxmemory", fmt.Sprint(used*100/step.percent))
		now = now.Add(step.after)
		m.measure(t.Context(), now)
		if got := log.String(); m.warning() != step.warning || !strings.Contains(got, step.logged) || step.logged == "" && got != "" {
			t.Errorf("step %d: the warning is %q, and the log has %q", i, m.warning(), got)
		}
		log.Reset()
	}
}
