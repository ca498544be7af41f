package wait

import (
	"maps"
	"testing"
)

func TestAWakeUpReachesTheWatchersOfItsTopicUntilTheyCancel(t *testing.T) {
	var registry Registry
	woken := map[string]int{}
	cancelFirst := registry.Watch("a", func() { woken["first"]++ })
	registry.Watch("a", func() { woken["second"]++ })
	cancelOther := registry.Watch("b", func() { woken["other"]++ })

	registry.Wake("a", "nobody's")
	cancelFirst()
	registry.WakeAll()
	cancelOther()
	registry.Wake("a", "b")

	if want := map[string]int{"first": 1, "second": 3, "other": 1}; !maps.Equal(woken, want) {
		t.Errorf("woken %v, want %v", woken, want)
	}
	if !registry.IsWatched("a") || registry.IsWatched("b") || len(registry.topics) != 1 {
		t.Errorf("the registry holds %v, want only topic a", registry.topics)
	}
}

func TestAWatcherMayCancelAsItIsWoken(t *testing.T) {
	var registry Registry
	var cancel func()
	cancel = registry.Watch("a", func() { cancel() })
	registry.WakeAll()
	if registry.IsWatched("a") {
		t.Error("the topic is still watched")
	}
}

func TestABusyListenerKeepsOneWakeUpAndBlocksNobody(t *testing.T) {
	var registry Registry
	signal, cancel := registry.Listen("a")
	defer cancel()
	registry.Wake("a")
	registry.Wake("a")
	if len(signal) != 1 {
		t.Errorf("%d wake-ups are kept, want 1", len(signal))
	}
}
