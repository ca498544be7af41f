package jobs

import "sync"

// capacityKey is the key of those who watch capacity. No environment is empty.
const capacityKey = ""

// watchers fans changes out by key.
type watchers struct {
	mu    sync.RWMutex
	byKey map[string]map[*func()]struct{}
}

func (w *watchers) add(key string, wake func()) (cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[string]map[*func()]struct{}{}
	}
	if w.byKey[key] == nil {
		w.byKey[key] = map[*func()]struct{}{}
	}
	w.byKey[key][&wake] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byKey[key], &wake)
		if len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
}

// wake calls the watchers of the keys, or all of them, with no lock held.
func (w *watchers) wake(keys map[string]bool, all bool) {
	var due []func()
	collect := func(key string) {
		for wake := range w.byKey[key] {
			due = append(due, *wake)
		}
	}
	w.mu.RLock()
	if all {
		for key := range w.byKey {
			collect(key)
		}
	} else {
		for key := range keys {
			collect(key)
		}
	}
	w.mu.RUnlock()
	for _, wake := range due {
		wake()
	}
}
