package gateway

import "sync"

// set holds what a periodic round has to attend to, so that the round costs nothing
// for all the rest. The zero set is empty, and it is safe for concurrent use.
type set[T comparable] struct {
	mu      sync.Mutex
	members map[T]struct{}
}

func (s *set[T]) add(member T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[T]struct{}{}
	}
	s.members[member] = struct{}{}
}

// take empties the set, and returns what it held.
func (s *set[T]) take() map[T]struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := s.members
	s.members = nil
	return members
}
