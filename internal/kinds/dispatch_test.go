package kinds

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestAStageIsRefusedWhatNomadWouldNotDispatch(t *testing.T) {
	type block = api.ParameterizedJobConfig
	for want, c := range map[string]struct {
		kind  string
		block *block
		given dispatch
	}{
		`type = "batch"`:            {"service", &block{}, dispatch{}},
		"with a parameterized":      {"batch", nil, dispatch{Payload: "x"}},
		`requires the meta key "a"`: {"batch", &block{MetaRequired: []string{"a"}}, dispatch{Meta: map[string]any{"a": nil}}},
		`did you mean "colour"`:     {"batch", &block{MetaOptional: []string{"colour"}}, dispatch{Meta: map[string]any{"color": "red"}}},
		"requires a payload":        {"batch", &block{Payload: "required"}, dispatch{}},
		"forbids a payload":         {"batch", &block{Payload: "forbidden"}, dispatch{Payload: "x"}},
		`not "needed"`:              {"batch", &block{Payload: "needed"}, dispatch{}},
	} {
		if err := c.given.makeChild(&api.Job{Type: &c.kind, ParameterizedJob: c.block}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
