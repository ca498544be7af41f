package health

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	consul "github.com/hashicorp/consul/api"
)

// After losing its state, Consul lacks a service until Nomad's next full sync,
// which comes every 30 seconds.
const resyncGrace = 45 * time.Second

var errResyncing = errors.New("waiting for Nomad to register its services again after Consul's outage")

// subject is an allocation that has been asked about, with whatever about it
// the blocking query does not tell. The Watcher's lock guards it.
type subject struct {
	target Target
	// datacenter is nil if the services are Nomad's own.
	datacenter *datacenter
	// since is when it was first asked about or last changed.
	since, asked, read time.Time
	reading            bool

	addresses []Address
	// checks are Nomad's own, and checksPass their verdict.
	checks     []check
	checksPass bool
	err        error
	// passed is when it was last reported healthy.
	passed time.Time
}

// Check reports on an allocation, and follows it for the next ten minutes. It
// answers from memory except where a read would be on the way to a first answer.
func (w *Watcher) Check(ctx context.Context, t Target) (Report, error) {
	if len(t.Services) == 0 {
		return Report{Healthy: true}, nil
	}
	w.mu.Lock()
	s := w.subjectFor(t)
	dc := s.datacenter
	w.mu.Unlock()
	if dc != nil {
		dc.awaitFirstReply(ctx)
	}
	w.mu.Lock()
	readNow := s.read.IsZero() && t.inNomad()
	if dc != nil && dc.stale == nil {
		// Its checks have appeared, so its services have: waiting for the
		// poller would only add delay.
		readNow = len(s.addresses) < len(t.Services) && (s.read.IsZero() || len(dc.checks[t.AllocID]) > 0)
	}
	w.mu.Unlock()
	if readNow {
		w.refresh(ctx, s)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return s.report()
}

func (w *Watcher) subjectFor(t Target) *subject {
	if w.subjects[t.Key] == nil {
		w.subjects[t.Key] = map[string]*subject{}
	}
	s := w.subjects[t.Key][t.AllocID]
	if s != nil {
		// A node's attributes can lapse while its Consul agent is away.
		t.ConsulDatacenter = cmp.Or(t.ConsulDatacenter, s.target.ConsulDatacenter)
	}
	if s == nil || !reflect.DeepEqual(s.target.Services, t.Services) {
		s = &subject{since: time.Now()}
		w.subjects[t.Key][t.AllocID] = s
	}
	s.target, s.asked = t, time.Now()
	if !t.inNomad() {
		s.datacenter = w.needDatacenter(t.ConsulDatacenter)
	}
	return s
}

func (s *subject) report() (Report, error) {
	checks, err, dc := s.checks, s.err, s.datacenter
	if dc != nil {
		checks, err = dc.checks[s.target.AllocID], cmp.Or(dc.stale, s.err)
	}
	if err != nil {
		return Report{addresses: s.addresses}, err
	}
	report := judge(s.target, s.addresses, checks)
	report.Passed = !s.passed.IsZero()
	if report.Healthy {
		s.passed = time.Now()
		return report, nil
	}
	unconfirmed := dc != nil && s.passed.Before(dc.back) && s.since.Before(dc.back)
	if unconfirmed && time.Since(dc.back) < resyncGrace && forgotten(checks) {
		return report, errResyncing
	}
	return report, nil
}

// forgotten reports whether Consul lacks an allocation's checks, or has yet to run them.
func forgotten(checks []check) bool {
	return !slices.ContainsFunc(checks, func(c check) bool { return c.status != consul.HealthPassing && c.output != "" })
}

// refresh reads what the blocking query does not tell, and reports whether
// that brought news.
func (w *Watcher) refresh(ctx context.Context, s *subject) bool {
	w.mu.Lock()
	t, addresses := s.target, s.addresses
	if dc := s.datacenter; dc != nil && len(dc.checks[t.AllocID]) > 0 {
		t.ConsulNode = dc.checks[t.AllocID][0].node
	}
	began := time.Now()
	w.mu.Unlock()

	addresses, checks, err := w.read(ctx, t, addresses)

	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil || began.Before(s.read) {
		return false // A later read has overtaken this one.
	}
	changed := (err == nil) != (s.err == nil)
	s.read, s.err = began, err
	if err == nil && (!slices.Equal(addresses, s.addresses) || !slices.Equal(checks, s.checks)) {
		s.addresses, s.checks, changed = addresses, checks, true
		s.checksPass = t.inNomad() && judge(t, addresses, checks).Healthy
	}
	return changed
}

func (w *Watcher) read(ctx context.Context, t Target, known []Address) (addresses []Address, checks []check, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	declaresChecks := len(t.declaredChecks()) > 0
	switch {
	case !t.inNomad() && t.ConsulNode == "":
	case !t.inNomad():
		addresses, err = w.readConsul(ctx, t)
	case declaresChecks && len(known) >= len(t.Services):
		addresses = slices.Clone(known)
	default:
		addresses, err = w.readNomadServices(ctx, t)
	}
	if err == nil && t.inNomad() && declaresChecks && len(addresses) > 0 {
		checks, err = w.readNomadChecks(ctx, t)
	}
	slices.SortFunc(addresses, func(a, b Address) int { return cmp.Compare(a.id, b.id) })
	return addresses, checks, err
}
