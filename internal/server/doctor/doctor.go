// Package doctor checks that Redis, Nomad and Consul are set up as Usher needs
// them, and says what to change. It changes nothing itself, but for a replica's mark in the store.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/store/kept"
)

const timeout = 10 * time.Second

// Level says how much a finding matters.
type Level string

// Usher works in spite of a Warn, and does not with a Fail.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level" enum:"ok,warn,fail"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
}

// Report is every finding: Redis's, then Nomad's, Consul's and the store's.
type Report struct {
	Healthy  bool      `json:"healthy" doc:"No check failed."`
	Findings []Finding `json:"findings"`
}

// Options names the servers to check.
type Options struct {
	Redis  redis.UniversalClient
	Prefix string
	// Replicas is how many Redis replicas an acknowledgement waits for.
	Replicas int
	// Nomad and Consul are read from the NOMAD_* and CONSUL_* variables if nil.
	Nomad  *nomad.Config
	Consul *consul.Config
	// Store is set if a replica makes the checks, which then tries its own store afresh.
	Store *kept.Replica
}

// Examine runs every check.
func Examine(ctx context.Context, options Options) Report {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var ofRedis, ofNomad, ofConsul, ofStore []Finding
	var checks sync.WaitGroup
	checks.Go(func() { ofRedis = ExamineRedis(ctx, options) })
	checks.Go(func() { ofNomad = examineNomad(ctx, options.Nomad) })
	checks.Go(func() { ofConsul = examineConsul(ctx, options.Consul) })
	checks.Go(func() { ofStore = examineStore(ctx, options) })
	checks.Wait()

	findings := slices.Concat(ofRedis, ofNomad, ofConsul, ofStore)
	failed := slices.ContainsFunc(findings, func(f Finding) bool { return f.Level == Fail })
	return Report{Healthy: !failed, Findings: findings}
}

func found(level Level, check, format string, args ...any) Finding {
	return Finding{Check: check, Level: level, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) advise(advice string) Finding {
	f.Advice = advice
	return f
}
