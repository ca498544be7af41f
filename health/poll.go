package health

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	pollers = 4
	// Nothing announces a service without checks, or the result of one of
	// Nomad's own, so they are read: often while someone is waiting, less so as
	// the wait grows, and seldom once all is well.
	eagerPoll, patientPoll = 25 * time.Millisecond, time.Second
	pollShare              = 40 // of the time waited so far
	checksPoll             = 2 * time.Second
	servicesPoll           = 30 * time.Second
	// An allocation that nobody asks about is dropped, sooner if nobody watches.
	unaskedFor, unwatchedFor = 10 * time.Minute, 10 * time.Second
)

func (w *Watcher) poll(ctx context.Context) {
	var reads sync.WaitGroup
	defer reads.Wait()
	turns := make(chan struct{}, pollers)
	for wait.For(ctx, eagerPoll) {
		for _, s := range w.due(time.Now()) {
			turns <- struct{}{}
			reads.Go(func() {
				defer func() { <-turns }()
				w.pollOne(ctx, s)
			})
		}
	}
}

func (w *Watcher) pollOne(ctx context.Context, s *subject) {
	changed := w.refresh(ctx, s)
	w.mu.Lock()
	s.reading = false
	key := s.target.Key
	w.mu.Unlock()
	if changed {
		w.watchers.Wake(key)
	}
}

// due picks the subjects to read now, those that someone waits for first, and
// drops the ones that nobody cares about any more.
func (w *Watcher) due(now time.Time) []*subject {
	const most = 16 * pollers
	w.mu.Lock()
	defer w.mu.Unlock()
	var due []*subject
	for key, subjects := range w.subjects {
		for id, s := range subjects {
			if idle := now.Sub(s.asked); idle > unaskedFor || idle > unwatchedFor && !w.watchers.IsWatched(key) {
				delete(subjects, id)
			} else if !s.reading && s.needsRead(now) {
				due = append(due, s)
			}
		}
		if len(subjects) == 0 {
			delete(w.subjects, key)
		}
	}
	slices.SortFunc(due, func(a, b *subject) int {
		if a.passed.IsZero() != b.passed.IsZero() {
			return a.passed.Compare(b.passed)
		}
		return a.read.Compare(b.read)
	})
	due = due[:min(len(due), most)]
	for _, s := range due {
		s.reading = true
	}
	return due
}

func (s *subject) needsRead(now time.Time) bool {
	if s.datacenter != nil && s.datacenter.stale != nil {
		return false
	}
	return now.Sub(s.read) >= s.pollInterval(now)
}

func (s *subject) pollInterval(now time.Time) time.Duration {
	eager := min(max(now.Sub(s.since)/pollShare, eagerPoll), patientPoll)
	missing := len(s.addresses) < len(s.target.Services)
	switch {
	case s.err != nil:
		return retryPause
	case s.target.inNomad() && !s.checksPass:
		return eager
	case s.target.inNomad() && len(s.checks) > 0:
		return checksPoll
	case missing && s.target.allChecked():
		return patientPoll // The blocking query will announce its checks.
	case missing:
		return eager
	default:
		return servicesPoll
	}
}

func (t Target) allChecked() bool {
	for _, service := range t.Services {
		if len(service.Checks) == 0 {
			return false
		}
	}
	return true
}
