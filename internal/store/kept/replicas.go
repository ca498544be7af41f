package kept

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/store/bucket"
	"github.com/usherq/usher/queue"
)

const (
	// reportsKey, after an installation's prefix, is a hash of each replica's Report.
	reportsKey     = "store-reports"
	replicasFolder = "usher_replicas"
	reportEvery    = 15 * time.Second
	reportLife     = 4 * reportEvery
	sweepEvery     = time.Hour
)

// Report is what a replica last found of its store. Each leaves a mark there, so one
// that lacks another's mark has another store.
type Report struct {
	At    time.Time `json:"at"` // by Redis's clock
	Store string    `json:"store"`
	Error string    `json:"error,omitempty"`
	// Lacks names the replicas whose marks it could not find.
	Lacks []string `json:"lacks,omitempty"`
}

// Reports returns those of the replicas that run, by their names.
func Reports(ctx context.Context, client redis.UniversalClient, prefix string) (map[string]Report, error) {
	reports, _, _, err := readReports(ctx, client, prefix)
	return reports, err
}

func readReports(ctx context.Context, client redis.UniversalClient, prefix string) (_ map[string]Report, lapsed []string, now time.Time, err error) {
	var texts map[string]string
	if now, err = client.Time(ctx).Result(); err == nil {
		texts, err = client.HGetAll(ctx, prefix+reportsKey).Result()
	}
	if err != nil {
		return nil, nil, now, fmt.Errorf("read what the replicas report of their stores: %w", err)
	}
	reports := map[string]Report{}
	for name, text := range texts {
		var report Report
		if json.Unmarshal([]byte(text), &report) == nil && now.Sub(report.At) < reportLife {
			reports[name] = report
		} else {
			lapsed = append(lapsed, name)
		}
	}
	return reports, lapsed, now, nil
}

// Replica is one replica's use of its store.
type Replica struct {
	store        *Store
	redis        redis.UniversalClient
	prefix, name string
}

// Join returns this replica. The prefix is that of the installation's keys in Redis.
func (s *Store) Join(client redis.UniversalClient, prefix string) *Replica {
	return &Replica{store: s, redis: client, prefix: prefix, name: rand.Text()}
}

// Run keeps reporting, which also shows when a store that failed works again, until ctx ends.
func (r *Replica) Run(ctx context.Context) {
	for ok := true; ok; ok = wait.For(ctx, reportEvery) {
		_ = r.Report(ctx) // The probes log Redis's trouble.
	}
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	r.redis.HDel(parting, r.prefix+reportsKey, r.name) // If this fails, the report lapses.
}

// KeepSweeping sweeps until ctx ends. Every replica does, since its store may be its own.
func (r *Replica) KeepSweeping(ctx context.Context, q *queue.Queue) {
	for pause := time.Minute; wait.For(ctx, pause); pause = sweepEvery {
		if err := r.store.Sweep(ctx, q, time.Now()); err != nil && ctx.Err() == nil {
			r.store.log.Warn("cannot remove old logs and files from the store", "error", err)
		}
	}
}

// Report tries the store, and tells Redis what came of that. An error is Redis's.
func (r *Replica) Report(ctx context.Context) error {
	trouble := r.store.put(ctx, replicasFolder+"/"+r.name, strings.NewReader("\n"), 1, 0)
	// A replica reports only after it has left its mark, so the marks are listed last.
	others, lapsed, now, err := readReports(ctx, r.redis, r.prefix)
	if err != nil {
		return err
	}
	var marks []bucket.Object
	if trouble == nil {
		marks, trouble = r.store.list(ctx, replicasFolder)
	}
	report := Report{At: now, Store: r.store.String()}
	if trouble != nil {
		report.Error = trouble.Error()
	} else {
		report.Lacks = slices.DeleteFunc(slices.Sorted(maps.Keys(others)), func(name string) bool {
			return others[name].Error != "" || slices.ContainsFunc(marks, func(mark bucket.Object) bool { return mark.Name == name })
		})
	}
	text, _ := json.Marshal(report) // Texts and a time can be encoded.
	_, err = r.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, name := range lapsed {
			pipe.HDel(ctx, r.prefix+reportsKey, name)
		}
		pipe.HSet(ctx, r.prefix+reportsKey, r.name, text)
		pipe.Expire(ctx, r.prefix+reportsKey, reportLife)
		return nil
	})
	return err
}
