package decide

import (
	"encoding/json"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/excerpt"
	"github.com/usherq/usher/templates"
)

// Sizes bounds, in bytes of JSON, what an environment stores. Zero is no limit.
// What is stored already may stay, so a lowered limit ends nothing that runs.
type Sizes struct {
	// Outputs is for those of one stage, and for those of the template.
	Outputs int
	// Config is for one stage's evaluated config, and for the job that its module gives.
	Config int
}

// DefaultSizes leaves a config room for the largest template and the largest inputs.
var DefaultSizes = Sizes{Outputs: 1 << 20, Config: 4 << 20}

const (
	// longestText bounds a reason, a notice, a failure's detail and a line of its logs.
	longestText = 16 << 10
	// longestLogs bounds a failure's logs together.
	longestLogs = 64 << 10
)

// checkOutputs refuses outputs that are over the limit and larger than the stored ones.
func (z Sizes) checkOutputs(whose string, outputs map[string]any, stored ...map[string]any) error {
	if z.Outputs == 0 || len(outputs) == 0 {
		return nil
	}
	size := encodedSize(outputs)
	if size <= z.Outputs || size <= encodedSize(stored) {
		return nil
	}
	return failure.New(failure.InvalidConfig,
		"the %s outputs have %d bytes, over the %d that --output-bytes allows; give the address of large data instead", whose, size, z.Outputs)
}

// checkConfig refuses a config that is over the limit and larger than those that the stage has had.
func (z Sizes) checkConfig(s *Stage, want templates.Instance) error {
	if z.Config == 0 || len(want.Config) <= max(z.Config, len(s.Config), len(s.Previous)) {
		return nil
	}
	return z.overConfig("config", len(want.Config))
}

// checkJob refuses a job that is over the limit, unless it is for a config that has been applied before.
func (z Sizes) checkJob(s *Stage, job json.RawMessage) error {
	if z.Config == 0 || len(job) <= z.Config || s.Config == s.Previous {
		return nil
	}
	return z.overConfig("job", len(job))
}

func (z Sizes) overConfig(what string, size int) error {
	return failure.New(failure.InvalidConfig,
		"the stage's %s has %d bytes, over the %d that --config-bytes allows; have the task fetch large data instead", what, size, z.Config)
}

func encodedSize(value any) int {
	encoded, _ := json.Marshal(value) // Outputs are plain JSON.
	return len(encoded)
}

// quote makes a module's text fit to be stored. It masks first, since a secret that
// had been cut in two would not be recognised.
func (p *pass) quote(text string) string { return shorten(p.Secrets.Mask(text)) }

// quoteFailure is quote for a failure. Of its logs it keeps the last lines.
func (p *pass) quoteFailure(f failure.Failure) failure.Failure {
	f = p.Secrets.MaskFailure(f)
	f.Detail = shorten(f.Detail)
	for i, room := len(f.Logs)-1, longestLogs; i >= 0; i-- {
		f.Logs[i] = shorten(f.Logs[i])
		if room -= len(f.Logs[i]) + 1; room < 0 {
			f.Logs = f.Logs[i+1:]
			break
		}
	}
	return f
}

func shorten(text string) string { return excerpt.Of(text, longestText) }
