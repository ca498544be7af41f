package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/queue"
)

const usher = registry.UsherRoot

// live is a request that has an environment. Its key is the request's ID, which
// its owner knows. A pool's member has no key until a request takes it: it would
// be shared, and show everyone the addresses of what becomes someone's own.
type live struct {
	subject     registry.Subject
	environment string
	facts       facts
}

// follow marks each request whose environment may have changed.
func (m *mirror) follow(ctx context.Context, from string) {
	for ok := true; ok; ok = wait.For(ctx, rest) {
		// An error is an outage, which the passes report.
		_ = m.Queue.Follow(ctx, queue.Filter{}, from, func(event queue.Event) error {
			if from = event.ID; event.Epoch > 0 { // or it has never been admitted
				m.touch(event.Request, !queue.Request{State: event.State}.Ended())
				m.wake.Send()
			}
			return nil
		})
	}
}

func (m *mirror) touch(request string, mayBeLive bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.touched[request] = mayBeLive
}

func (m *mirror) touchAll(ctx context.Context) error {
	list := backstage.ListOf(m.Queue).(interface {
		FollowEnvironments() backstage.Follower[queue.Environment]
	})
	all, err := list.FollowEnvironments().Read(ctx)
	for _, environment := range all.Changed {
		if environment.Request != "" {
			m.touch(environment.Request, true)
		}
	}
	for id := range m.requests {
		m.touch(id, true)
	}
	return err
}

// readTouched reads the requests that may have changed, and adds their facts to those wanted.
func (m *mirror) readTouched(ctx context.Context, wanted map[registry.Subject]facts) error {
	m.mu.Lock()
	touched := m.touched
	m.touched = map[string]bool{}
	m.mu.Unlock()
	for id, mayBeLive := range touched {
		request, err := queue.Request{}, queue.ErrNotFound
		if mayBeLive {
			request, err = m.Queue.Get(ctx, id)
		}
		if err != nil && !errors.Is(err, queue.ErrNotFound) {
			return err
		}
		if before, known := m.requests[id]; known {
			delete(m.requests, id)
			delete(m.requestOf, before.environment)
			wanted[before.subject] = nil
		}
		if err == nil && request.Environment != "" {
			now := liveOf(request)
			m.requests[id], m.requestOf[now.environment], wanted[now.subject] = now, id, m.factsOf(now)
		}
	}
	return nil
}

func liveOf(request queue.Request) live {
	var f facts
	f.add(nil, "owner", request.Owner)
	f.add(nil, usher, "environment", request.Environment)
	f.add(nil, usher, "state", request.State)
	f.add(nil, usher, "template", request.Template, strconv.Itoa(request.Revision))
	for _, stage := range slices.Sorted(maps.Keys(request.Stages)) {
		services, _ := request.Stages[stage].Outputs["services"].(map[string]any)
		for _, label := range slices.Sorted(maps.Keys(services)) {
			f.add(services[label], usher, "service", stage, label)
		}
	}
	return live{subject: registry.Subject{Owner: request.Owner, Key: request.ID}, environment: request.Environment, facts: f}
}

// factsOf adds the nodes that a request runs on.
func (m *mirror) factsOf(request live) facts {
	f := slices.Clip(request.facts)
	for _, node := range slices.Sorted(maps.Keys(m.cluster.placed[request.environment])) {
		f.add(nil, usher, "node", node)
	}
	return f
}
