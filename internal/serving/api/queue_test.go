package api

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
)

func TestOneCallCancelsRequestsThatFillSeveralPages(t *testing.T) {
	r := newJobRig(t)
	const n = 5
	for range n {
		r.post(`{"template": "lab", "inputs": {"colour": "` + strings.Repeat("x", 600_000) + `"}}`)
	}
	var got wire.Cancelled
	r.call("POST", "/queue/cancel", `{"all": true}`).want(200).into(&got)
	if len(got.Cancelled) != n || got.Next != "" {
		t.Errorf("got %+v", got)
	}
}
