package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/jobs"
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
				m.touch(event.Request)
				m.wake.Send()
			}
			return nil
		})
	}
}

func (m *mirror) touch(request string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.touched[request] = true
}

func (m *mirror) touchAll(ctx context.Context) error {
	environments, err := m.Queue.Environments(ctx)
	for _, environment := range environments {
		if environment.Request != "" {
			m.touch(environment.Request)
		}
	}
	for id := range m.requests {
		m.touch(id)
	}
	return err
}

func (m *mirror) readTouched(ctx context.Context) error {
	m.mu.Lock()
	touched := m.touched
	m.touched = map[string]bool{}
	m.mu.Unlock()
	for id := range touched {
		request, err := m.Queue.Get(ctx, id)
		switch {
		case err != nil && !errors.Is(err, queue.ErrNotFound):
			return err
		case err != nil || request.Ended() || request.State == queue.Waiting:
			delete(m.requests, id)
		default:
			m.requests[id] = liveOf(request)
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

func environmentFacts(requests map[string]live, cluster jobs.Cluster) map[registry.Subject]facts {
	nodes := map[string][]string{}
	for _, holding := range cluster.Holdings {
		if environment, ok := jobs.EnvironmentOf(holding.JobID); ok {
			nodes[environment] = append(nodes[environment], holding.NodeID)
		}
	}
	all := make(map[registry.Subject]facts, len(requests))
	for _, request := range requests {
		f := slices.Clone(request.facts)
		slices.Sort(nodes[request.environment])
		for _, node := range slices.Compact(nodes[request.environment]) {
			f.add(nil, usher, "node", node)
		}
		all[request.subject] = f
	}
	return all
}
