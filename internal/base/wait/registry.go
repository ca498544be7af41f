package wait

import (
	"maps"
	"slices"
	"sync"
)

// Registry wakes whoever watches a topic. A wake-up carries nothing: it only
// says to look again. The zero Registry is ready for use.
type Registry struct {
	mu     sync.RWMutex
	topics map[string]map[*func()]struct{}
}

// Watch calls wake, which must not block, at each wake-up of the topic. A
// wake-up that is under way may still call it just after cancel has returned.
func (r *Registry) Watch(topic string, wake func()) (cancel func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics == nil {
		r.topics = map[string]map[*func()]struct{}{}
	}
	if r.topics[topic] == nil {
		r.topics[topic] = map[*func()]struct{}{}
	}
	r.topics[topic][&wake] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.topics[topic], &wake)
		if len(r.topics[topic]) == 0 {
			delete(r.topics, topic)
		}
	}
}

// Listen returns a signal that is sent at each wake-up of the topic.
func (r *Registry) Listen(topic string) (signal <-chan struct{}, cancel func()) {
	s := NewSignal()
	return s, r.Watch(topic, s.Send)
}

// IsWatched reports whether anyone watches the topic.
func (r *Registry) IsWatched(topic string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.topics[topic]) > 0
}

// Wake calls the watchers of the topics. It holds no lock meanwhile, so they
// may use the registry.
func (r *Registry) Wake(topics ...string) {
	for _, wake := range r.listWatchers(topics) {
		wake()
	}
}

// WakeAll wakes every topic, as after a gap in which news may have been lost.
func (r *Registry) WakeAll() {
	r.mu.RLock()
	topics := slices.Collect(maps.Keys(r.topics))
	r.mu.RUnlock()
	r.Wake(topics...)
}

func (r *Registry) listWatchers(topics []string) (watchers []func()) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, topic := range topics {
		for wake := range r.topics[topic] {
			watchers = append(watchers, *wake)
		}
	}
	return watchers
}
