package kinds

import (
	"strings"
	"testing"

	"github.com/usherq/usher/queue"
)

func TestAnArrayTooLargeToShareIsRefusedBeforeItIsRead(t *testing.T) {
	_, _, err := Shared{}.readMembers(t.Context(), &queue.Request{ID: "sweep", Members: &queue.Members{Total: 10_001}})
	if err == nil || !strings.Contains(err.Error(), "array sweep has 10001 members, and a stage can take 10000") {
		t.Errorf("got %v", err)
	}
}
