package queue

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
)

// fixture is a queue on a real Redis, with the test as its admitter and worker.
type fixture struct {
	*Queue
	t         *testing.T
	ctx       context.Context
	admission *Admission
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return fixtureOn(t, teststack.Redis(t), "{test}:")
}

func fixtureOn(t *testing.T, client redis.UniversalClient, prefix string) *fixture {
	t.Helper()
	q, err := New(Options{Redis: client, Prefix: prefix, Lease: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{Queue: q, t: t, ctx: t.Context(), admission: &Admission{q: q, token: "admitter"}}
	f.ok(roleScript.do(f.ctx, q, roleArgs{Role: "admitter", Token: "admitter", TTL: 3600_000}))
	return f
}

// background runs a service until the test ends.
func (f *fixture) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var group sync.WaitGroup
	group.Go(func() { run(ctx) })
	stop = func() { cancel(); group.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) running() *fixture {
	f.background(func(ctx context.Context) { f.Run(ctx, nil) })
	return f
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) refused(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got the error %v, want %v", err, want)
	}
}

func (f *fixture) equal(got, want any) {
	f.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Fatalf("-want +got:\n%s", diff)
	}
}

func second[T any](_ T, err error) error { return err }

func spec(shape string) Spec {
	return Spec{Template: "lab", Revision: 1, Pins: "lab:1", Inputs: `{"size":"` + shape + `"}`, Shape: shape}
}

func (f *fixture) submit(s Submission) Request {
	f.t.Helper()
	if s.Template == "" {
		s.Spec = spec("small")
	}
	if s.Owner == "" {
		s.Owner = "ann"
	}
	request, _, err := f.Submit(f.ctx, s)
	f.ok(err)
	return request
}

func (f *fixture) get(id string) Request {
	f.t.Helper()
	request, err := f.Get(f.ctx, id)
	f.ok(err)
	return request
}

func (f *fixture) await(id, state string) Request {
	f.t.Helper()
	teststack.Eventually(f.t, "the request is "+state, func() bool { return f.get(id).State == state })
	return f.get(id)
}

// heads lists every request that may go, in order.
func (f *fixture) heads() []Head {
	f.t.Helper()
	snapshot, err := f.Snapshot(f.ctx, Range{Shapes: 100, Heads: 100})
	f.ok(err)
	var heads []Head
	for _, shape := range snapshot.Shapes {
		for _, head := range shape.Heads {
			at := 0
			for at < len(heads) && heads[at].Order.Compare(head.Order) < 0 {
				at++
			}
			heads = append(heads[:at], append([]Head{head}, heads[at:]...)...)
		}
	}
	return heads
}

func (f *fixture) admitNext() Request {
	f.t.Helper()
	heads := f.heads()
	if len(heads) == 0 {
		f.t.Fatal("no request may go")
	}
	f.ok(second(f.admission.Admit(f.ctx, heads[0], json.RawMessage(`{}`))))
	return f.get(heads[0].ID)
}

// lease takes the one environment that has no worker.
func (f *fixture) lease(ttl time.Duration) *Lease {
	f.t.Helper()
	token := newID()
	reply, err := leaseScript.run(f.ctx, f.Queue, leaseArgs{Token: token, TTL: ttl.Milliseconds(), Limit: 1})
	f.ok(err)
	if len(reply.Taken) == 0 {
		f.t.Fatal("every environment has a worker")
	}
	return &Lease{Environment: reply.Taken[0], q: f.Queue, token: token}
}

func (f *fixture) commit(lease *Lease, p Progress) {
	f.t.Helper()
	f.ok(second(lease.Read(f.ctx)))
	f.ok(lease.Commit(f.ctx, p))
}

// start submits a request to an empty list, admits it and leases its environment.
func (f *fixture) start(s Submission) (string, *Lease) {
	f.t.Helper()
	id := f.submit(s).ID
	f.equal(f.admitNext().ID, id)
	return id, f.lease(time.Hour)
}

func (f *fixture) release(id string) Request {
	f.t.Helper()
	request, err := f.Release(f.ctx, id, ReleaseOptions{})
	f.ok(err)
	return request
}

func (f *fixture) eventTypes(id string) []string {
	f.t.Helper()
	events, err := f.History(f.ctx, id, "")
	f.ok(err)
	var types []string
	for _, event := range events {
		types = append(types, event.Type)
	}
	return types
}

// order lists the waiting requests by one of their fields.
func (f *fixture) order(field func(Request) string) []string {
	f.t.Helper()
	page, err := f.List(f.ctx, Filter{State: Waiting}, "", longestPage)
	f.ok(err)
	var values []string
	for i, request := range page.Items {
		f.equal(request.Position, i+1)
		values = append(values, field(request))
	}
	return values
}

func byID(r Request) string    { return r.ID }
func byOwner(r Request) string { return r.Owner }
