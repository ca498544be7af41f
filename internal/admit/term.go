package admit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usherq/usher/queue"
)

const (
	// The cycle runs this often even if nothing wakes it, for the sake of its deadlines.
	cycleEvery = 500 * time.Millisecond
	cycleSoon  = 100 * time.Millisecond
)

// term is one replica's spell as the admitter. What it remembers only saves
// time or smooths things: a successor starts well without it.
type term struct {
	*Admitter
	admission *queue.Admission
	keeper    *keeper
	estimator *estimator

	matcher *matcher
	census  *census
	rover   rover
	// general is the reason last published for shapes that have none.
	general *string
	// refused holds, until the list is at rest, the requests that Redis would
	// not admit or give a warm member.
	refused map[admissionKind]bool
}

type admissionKind struct {
	request string
	warm    bool
}

func newTerm(a *Admitter, admission *queue.Admission) *term {
	return &term{
		Admitter: a, admission: admission, keeper: newKeeper(a), estimator: newEstimator(a, admission),
		refused: map[admissionKind]bool{},
	}
}

func (t *term) run(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		rest, err := t.runOnce(ctx)
		if errors.Is(err, queue.ErrLeaseLost) {
			return
		}
		if err != nil {
			if !failing && ctx.Err() == nil {
				t.log.Warn("admission is held up", "error", err)
			}
			rest = cycleEvery
		}
		if failing = err != nil; rest == 0 {
			continue
		}
		clear(t.refused)
		select {
		case <-ctx.Done():
		case <-t.admission.Wake:
		case <-t.wake:
		case <-time.After(rest):
		}
	}
}

// runOnce runs one cycle, and returns how long the next can wait.
func (t *term) runOnce(ctx context.Context) (time.Duration, error) {
	v, err := t.look(ctx)
	if err != nil || v.idle() {
		return cycleEvery, err
	}
	if err := t.updateCensus(ctx, v); err != nil {
		return cycleEvery, err
	}
	// Nomad's side is read after Redis's, so that an environment which is no
	// longer being built has its allocations counted.
	if v.cluster, err = t.cluster.Cluster(); err != nil {
		return cycleEvery, errors.Join(err, t.annotateAll(ctx, v, "Nomad cannot be reached; the list waits for it"))
	}
	t.matcher = t.matcher.forNodes(v.cluster.Nodes)

	d, err := t.decide(ctx, v)
	if err == nil {
		err = t.carryOut(ctx, v, d)
	}
	switch {
	case err != nil || d.acts():
		return 0, err
	case len(v.shapes) > 0:
		t.estimator.wake.Send()
	}
	if d.soon || v.beyond || !v.fresh {
		return cycleSoon, nil
	}
	return cycleEvery, nil
}

// updateCensus brings the census up to date with what is being built, and with
// the members that no longer are: a pool must not wait for the next census to
// learn that they are warm.
func (t *term) updateCensus(ctx context.Context, v *view) error {
	if t.census == nil {
		return nil
	}
	settled := t.census.update(v.first.Building)
	if len(settled) == 0 {
		return nil
	}
	members, err := t.queue.EnvironmentsByID(ctx, settled)
	if err != nil {
		return fmt.Errorf("read the pools' new members: %w", err)
	}
	for _, id := range settled {
		delete(t.census.byID, id)
	}
	for _, e := range members {
		t.census.byID[e.ID] = e
	}
	t.keeper.review(t.census)
	v.pools, v.poolsKnown = t.keeper.pools(ctx, v.first)
	return nil
}

// decide runs the cycle, on a new census if one is due or the outcome turns on it.
func (t *term) decide(ctx context.Context, v *view) (decision, error) {
	if t.census == nil || time.Now().After(t.census.due) || t.census.warm() != v.first.Warm && v.wantsWarm() {
		var err error
		if t.census, err = t.takeCensus(ctx); err != nil {
			t.census = nil
			return decision{}, err
		}
		// An environment may have been claimed since the holdings were read.
		if v.cluster, err = t.cluster.Cluster(); err != nil {
			return decision{}, err
		}
		t.matcher, v.fresh = t.matcher.forNodes(v.cluster.Nodes), true
		t.keeper.review(t.census)
		v.pools, v.poolsKnown = t.keeper.pools(ctx, v.first)
	}
	v.environments = t.environmentsOf(ctx, t.census, v.first.Now)
	d := decide(&v.snapshot, t.matcher)
	if len(d.giveWay) > 0 && !v.fresh {
		t.census = nil
		return t.decide(ctx, v)
	}
	return d, nil
}

// carryOut writes the notes first: were the admitter to die in between, a pass
// that did not happen is less harm than one forgotten.
func (t *term) carryOut(ctx context.Context, v *view, d decision) error {
	if err := t.annotate(ctx, d); err != nil {
		return err
	}
	var errs []error
	note := func(err error) {
		// What has changed since the snapshot shows in the next one.
		if !errors.Is(err, queue.ErrStale) && !errors.Is(err, queue.ErrLimit) {
			errs = append(errs, err)
		}
	}
	if d.admit != nil {
		note(t.admit(ctx, v.heads[d.admit.request], d.admit))
	}
	if d.stock != nil {
		note(t.stock(ctx, d.stock, v.first.Now))
	}
	for _, r := range d.fail {
		note(t.admission.Fail(ctx, v.heads[r.request], r.failure))
	}
	for _, a := range d.ask {
		note(t.admission.Hold(ctx, v.heads[a.request], a.tasks))
	}
	for _, e := range d.giveWay {
		t.log.Info("an environment gives way", "environment", e.environment, "request", e.request, "reason", e.reason)
		t.keeper.dismiss(e.environment)
		note(t.admission.GiveWay(ctx, queue.Environment{ID: e.environment, Request: e.request}, e.reason))
		t.census = nil
	}
	return errors.Join(errs...)
}

func (t *term) admit(ctx context.Context, head queue.Head, a *admission) error {
	var err error
	if a.warm {
		err = t.admission.AdmitWarm(ctx, head)
	} else {
		var id string
		if id, err = t.admission.Admit(ctx, head, a.needs.encode()); err == nil {
			t.census.byID[id] = queue.Environment{ID: id, Spec: head.Spec, Request: head.ID, Owner: head.Owner, State: queue.Starting}
			t.keeper.missed(head.Pool())
		}
	}
	if err != nil {
		t.refused[admissionKind{head.ID, a.warm}] = true
		return fmt.Errorf("admit request %s: %w", head.ID, err)
	}
	t.rover.stay()
	return nil
}

func (t *term) stock(ctx context.Context, s *stocking, now time.Time) error {
	needs := s.needs.encode()
	for range s.count {
		id, err := t.admission.Stock(ctx, s.spec, needs)
		if err != nil {
			return fmt.Errorf("start a member of the pool of %s: %w", s.spec.Template, err)
		}
		t.census.byID[id] = queue.Environment{ID: id, Spec: s.spec, Needs: needs, State: queue.Starting, AdmittedAt: now}
		t.keeper.started(id, s.spec.Pool())
	}
	return nil
}

func (t *term) annotate(ctx context.Context, d decision) error {
	notes := make(map[string]queue.Note, len(d.notes)+1)
	for key, n := range d.notes {
		notes[key] = n.encode()
	}
	if !d.acts() && (t.general == nil || *t.general != d.halted) {
		notes[""] = queue.Note{Reason: d.halted}
	}
	err := t.admission.Annotate(ctx, notes)
	if general, changed := notes[""]; changed && err == nil {
		t.general = &general.Reason
	}
	return err
}

// annotateAll gives every request the same reason.
func (t *term) annotateAll(ctx context.Context, v *view, reason string) error {
	d := decision{notes: map[string]note{}, halted: reason}
	for _, s := range v.shapes {
		if n := s.note; n.Reason != reason {
			n.Reason = reason
			d.notes[s.key] = n
		}
	}
	return t.annotate(ctx, d)
}
