package queue

import "sync"

// signals wakes goroutines by topic. A signal carries nothing and never blocks;
// one that arrives while its receiver is busy is kept.
type signals struct {
	mu     sync.Mutex
	topics map[string]map[chan struct{}]struct{}
}

func newSignals() *signals {
	return &signals{topics: map[string]map[chan struct{}]struct{}{}}
}

func (s *signals) listen(topic string) (signal <-chan struct{}, cancel func()) {
	ch := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[topic] == nil {
		s.topics[topic] = map[chan struct{}]struct{}{}
	}
	s.topics[topic][ch] = struct{}{}
	return ch, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.topics[topic], ch)
		if len(s.topics[topic]) == 0 {
			delete(s.topics, topic)
		}
	}
}

func (s *signals) send(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ch := range s.topics[topic] {
		poke(ch)
	}
}

func (s *signals) sendAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listeners := range s.topics {
		for ch := range listeners {
			poke(ch)
		}
	}
}

func poke(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
