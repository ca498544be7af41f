package admit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
)

const (
	// The cycle runs this often even if nothing wakes it, for the sake of its deadlines.
	// One that takes long waits idlePerCycle times as long, up to longestPause.
	cycleEvery, longestPause = 500 * time.Millisecond, 5 * time.Second
	idlePerCycle             = 300
	cycleSoon                = 100 * time.Millisecond
	// A large cluster never stops changing, so after a cycle that found nothing to do,
	// Nomad's news waits for so many times as long as that took.
	restPerCycle = 10
)

// leader does the work of admission while its replica holds the role. What it
// remembers only saves time or smooths things: a successor starts well without it.
type leader struct {
	*Admitter
	admission       *queue.Admission
	poolKeeper      *poolKeeper
	estimator       *estimator
	reporter        *reporter
	capacityChanged wait.Signal
	outlook         outlook
	streak          streak

	waiting  *waitlist
	backPage backPage
	// shapes is the last view's, kept for its memory.
	shapes []cycle.Shape
	// admitted holds the shapes from which the last cycle admitted.
	admitted map[string]bool
	// refused holds the requests that Redis would not admit or give a warm member.
	// They are left alone until a cycle finds nothing else to do.
	refused map[admissionKind]bool
	// general is the note last published on the whole list. Its reason is for shapes that have none.
	general *queue.Note
	// estimated is what the estimator was last woken for.
	estimated struct{ version, waiting int }
}

type admissionKind struct {
	request string
	warm    bool
}

func newLeader(a *Admitter, admission *queue.Admission) *leader {
	l := &leader{
		Admitter: a, admission: admission, poolKeeper: newPoolKeeper(a),
		capacityChanged: wait.NewSignal(), waiting: newWaitlist(a.list), refused: map[admissionKind]bool{},
	}
	l.estimator, l.reporter = newEstimator(a, admission, l.waiting, &l.outlook), &reporter{leader: l}
	return l
}

func (l *leader) run(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		began := time.Now()
		pause, err := l.runOnce(ctx)
		if errors.Is(err, queue.ErrLeaseLost) {
			return
		}
		if err != nil {
			if !failing && ctx.Err() == nil {
				l.log.Warn("admission is held up", "error", err)
			}
			pause = cycleEvery
		}
		if failing = err != nil; pause > 0 {
			clear(l.refused)
			took := time.Since(began)
			if pause == cycleEvery {
				pause = min(max(pause, idlePerCycle*took), longestPause)
			}
			// Only a cycle refills the sizer's slots, so a breath would hold up those that wait for one.
			if !l.sizer.turnedAway.Swap(false) {
				wait.For(ctx, l.streak.endBurst(time.Now(), len(l.waiting.sorted) > 0))
			}
			l.rest(ctx, pause, restPerCycle*took)
		}
	}
}

// rest waits for a reason to run a cycle. Nomad's news is none for the first while, or with nobody waiting.
func (l *leader) rest(ctx context.Context, pause, deaf time.Duration) {
	end, listen := time.After(pause), time.After(deaf)
	var capacity <-chan struct{}
	for {
		select {
		case <-listen:
			if len(l.waiting.sorted) > 0 {
				capacity = l.capacityChanged
			}
			continue
		case <-ctx.Done():
		case <-l.admission.Wake:
		case <-l.wake:
		case <-capacity:
		case <-end:
		}
		return
	}
}

// runOnce runs one cycle, and returns how long the next can wait.
func (l *leader) runOnce(ctx context.Context) (time.Duration, error) {
	v, d, err := l.readAndDecide(ctx)
	if errors.Is(err, errNoCluster) {
		if len(v.Shapes) == 0 {
			return cycleEvery, nil
		}
		return cycleEvery, errors.Join(err, l.annotateAll(ctx, v, "Nomad cannot be reached; the list waits for it"))
	}
	if err == nil {
		err = l.carryOut(ctx, v, d)
	}
	switch {
	case err != nil || d.HasActions():
		return 0, err
	case d.RepeatSoon || v.hasBackPage && len(d.Notes) > 0:
		return cycleSoon, nil
	}
	return cycleEvery, nil
}

// readAndDecide is the part of a cycle that holds the census.
func (l *leader) readAndDecide(ctx context.Context) (*view, cycle.Decision, error) {
	l.census.Lock()
	defer l.census.Unlock()
	v, err := l.readView(ctx)
	if l.outlook.hasCluster = err == nil; err != nil {
		return v, cycle.Decision{}, err
	}
	if err := l.pinShapes(ctx, &v.Snapshot); err != nil {
		return v, cycle.Decision{}, err
	}
	l.readMounts(ctx, &v.Snapshot)
	d := cycle.Decide(&v.Snapshot)
	v.memo = cycle.EncodeKept(v.Room, d)
	seen := struct{ version, waiting int }{l.census.Version, v.overview.Waiting}
	if d.HasActions() {
		l.estimated.version = -1
	} else if v.listChanged || len(d.Notes) > 0 || seen != l.estimated {
		l.estimated = seen
		l.estimator.wakeFor(v.overview.Waiting)
	}
	return v, d, nil
}

// carryOut writes the notes before it admits anyone. If the leader dies in
// between, a note records a pass that did not happen, which does less harm than
// forgetting one that did.
func (l *leader) carryOut(ctx context.Context, v *view, d cycle.Decision) error {
	if err := l.annotate(ctx, d, v.memo); err != nil {
		return err
	}
	heads := l.findHeads(v, d)
	var errs []error
	collect := func(head queue.Head, err error) {
		if err != nil && head.ID != "" {
			l.waiting.doubted = append(l.waiting.doubted, keyOf(head))
		}
		// What has changed since the snapshot shows in the next one.
		if !errors.Is(err, queue.ErrStale) && !errors.Is(err, queue.ErrLimit) {
			errs = append(errs, err)
		}
	}
	collect(l.admit(ctx, heads, d.Admissions))
	if d.Stock != nil {
		collect(queue.Head{}, l.stock(ctx, d.Stock))
	}
	for _, r := range d.Fail {
		collect(heads[r.Request], l.admission.Fail(ctx, heads[r.Request], r.Failure))
	}
	for _, a := range d.Approvals {
		collect(heads[a.Request], l.admission.Hold(ctx, heads[a.Request], a.Tasks))
	}
	for _, p := range d.Preemptions {
		collect(heads[p.Request], l.preempt(ctx, heads[p.Request], p))
	}
	for _, e := range d.GiveWay {
		l.log.Info("an environment gives way", "environment", e.Environment, "request", e.Request, "reason", e.Reason)
		l.poolKeeper.noteDismissed(e.Environment)
		err := l.admission.GiveWay(ctx, queue.Environment{ID: e.Environment, Request: e.Request}, e.Reason)
		if collect(queue.Head{}, err); err != nil {
			l.census.doubt(e.Environment)
		}
	}
	return errors.Join(errs...)
}

// admit commits the admissions together. With an error, it returns the request that was refused.
func (l *leader) admit(ctx context.Context, heads map[string]queue.Head, admissions []cycle.Admission) (queue.Head, error) {
	entries := make([]backstage.Entry[queue.Head], len(admissions))
	for i, a := range admissions {
		if entries[i].Head = heads[a.Request]; !a.Warm {
			entries[i].Needs = a.Needs.Encode()
		}
	}
	n, err := l.list.AdmitAll(ctx, l.admission, entries)
	l.admitted = map[string]bool{}
	l.streak.admitted += n
	for i, a := range admissions[:n] {
		if l.admitted[keyOf(entries[i].Head)] = true; !a.Warm {
			l.poolKeeper.noteMiss(a.Pool)
		}
	}
	if err != nil {
		l.refused[admissionKind{admissions[n].Request, admissions[n].Warm}] = true
		return entries[n].Head, fmt.Errorf("admit request %s: %w", admissions[n].Request, err)
	}
	return queue.Head{}, nil
}

func (l *leader) preempt(ctx context.Context, head queue.Head, p cycle.Preemption) error {
	var room []byte
	if p.Room != nil {
		room, _ = json.Marshal(p.Room) // It holds only strings and numbers.
	}
	err := l.list.Preempt(ctx, l.admission, head, string(room), p.Victims)
	for _, v := range p.Victims {
		if err != nil {
			l.census.doubt(v.Environment)
		} else if !v.Warned {
			l.log.Info("preempting a request", "request", v.Request, "for", p.Request, "reason", v.Reason)
		}
	}
	return err
}

func (l *leader) stock(ctx context.Context, s *cycle.Stocking) error {
	needs := s.Needs.Encode()
	for range s.Count {
		id, err := l.admission.Stock(ctx, s.Spec, needs)
		if err != nil {
			return fmt.Errorf("start a member of the pool of %s: %w", s.Spec.Template, err)
		}
		l.poolKeeper.noteStarted(id, s.Spec.Pool())
	}
	return nil
}

func (l *leader) annotate(ctx context.Context, d cycle.Decision, memo string) error {
	notes := make(map[string]queue.Note, len(d.Notes)+1)
	for key, n := range d.Notes {
		notes[key] = n.Encode()
	}
	general := queue.Note{Reason: d.HaltReason, Memo: memo}
	if !d.HasActions() && (l.general == nil || *l.general != general) {
		notes[""] = general
	}
	if err := l.admission.Annotate(ctx, notes); err != nil {
		l.general, l.waiting.doubted = nil, slices.AppendSeq(l.waiting.doubted, maps.Keys(d.Notes)) // They may have been written.
		return err
	}
	if _, changed := notes[""]; changed {
		l.general = &general
	}
	l.waiting.setNotes(d.Notes)
	return nil
}

// annotateAll gives every request the same reason.
func (l *leader) annotateAll(ctx context.Context, v *view, reason string) error {
	d := cycle.Decision{Notes: map[string]cycle.Note{}, HaltReason: reason}
	for _, s := range v.Shapes {
		if n := s.Note; n.Reason != reason && !s.Distant {
			n.Reason = reason
			d.Notes[s.Key] = n
		}
	}
	return l.annotate(ctx, d, v.overview.Memo)
}
