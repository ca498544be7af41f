package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// idOutput is the output by which a kind that sleeps says whether its resource is still the same.
const idOutput = "id"

// beforeSleep is a stage as it was when its environment was last claimed. It is only ever replaced whole.
type beforeSleep struct {
	// Config is a digest of the one that had been applied.
	Config string `json:"config"`
	// Outputs is set if waking may move them, as it does a service's addresses.
	Outputs map[string]any `json:"outputs,omitempty"`
}

func digestOf(config string) string {
	sum := sha256.Sum256([]byte(config))
	return hex.EncodeToString(sum[:16])
}

// noteBeforeSleep keeps what waking will be compared with, and marks the batches whose data is about to go.
func (p *pass) noteBeforeSleep() {
	for _, s := range p.Sorted() {
		if s.BeforeSleep == nil && s.Previous != "" {
			s.BeforeSleep = &beforeSleep{Config: digestOf(s.Previous)}
			if p.mustSuspend(s) {
				s.BeforeSleep.Outputs = s.Outputs
			}
		}
		if s.isService() && p.Ledger.Has(s.Name) && !p.keepsData(s) {
			p.rerunBelow(s)
		}
	}
}

func (s *Stage) isService() bool { return s.Run != nil && !s.Run.Batch }

// keepsData reports whether a service, or something that it depends on, has a place for data that outlasts its tasks.
func (p *pass) keepsData(s *Stage) bool {
	return slices.ContainsFunc(append(p.ancestors(s), s), func(other *Stage) bool {
		return other.isService() && p.Ledger.Mounts(other.Name) || p.in.Sleeps[other.Kind] && other.Outputs[idOutput] != nil
	})
}

// rerunBelow has the batches run again that have worked on a stage whose data is gone. Below a service that
// keeps its own data, nothing is lost with another service.
func (p *pass) rerunBelow(lost *Stage) {
	seen := map[*Stage]bool{}
	var visit func(*Stage)
	visit = func(parent *Stage) {
		for _, s := range p.children(parent) {
			if hasOwnData := lost.isService() && s.isService(); !seen[s] && !hasOwnData {
				seen[s], s.Rerun = true, s.Rerun || s.Ran()
				visit(s)
			}
		}
	}
	visit(lost)
}

// beginWaking starts with a clean slate, but for the stages.
func (p *pass) beginWaking() {
	p.Asleep, p.Admitted, p.RestartAt, p.Stopwatch = false, p.work.Needs, 0, stopwatch{}
	p.Degraded, p.Repairs, p.Covered = false, nil, nil
	p.Ledger.ForgetPurged()
}

// compareWithBeforeSleep finds out whether a new config is new only by what waking has moved. A batch that
// has run then takes it without running again.
func (p *pass) compareWithBeforeSleep(def *templates.Stage, s *Stage, want templates.Instance) {
	if string(want.Config) == s.Config && s.Phase != Asleep && !s.Rerun || s.busy {
		return
	}
	outcomes := maps.Clone(p.outcomes)
	for name, outcome := range outcomes {
		if before := p.Stages[name].BeforeSleep; before != nil && before.Outputs != nil && outcome.Outputs != nil {
			outcome.Outputs = before.Outputs
			outcomes[name] = outcome
		}
	}
	was, err := p.template.Evaluate(def.Name, ScopeOf(p.spec, p.work.Request, outcomes))
	s.Stands = err == nil && s.Kind == def.Kind && digestOf(string(was.Config)) == s.BeforeSleep.Config
	if s.Stands && s.Phase == Done && s.Ran() && !s.Rerun {
		s.Config, s.Masked, s.Previous = string(want.Config), string(want.Masked), string(want.Config)
	}
}

// unlessStanding drops the tasks of a stage that wakes as it was approved.
func (s *Stage) unlessStanding(tasks []queue.Task) []queue.Task {
	isNew := func(task queue.Task) bool {
		_, decided := s.Decisions[task.Key]
		return !decided
	}
	if s.Stands && !slices.ContainsFunc(tasks, isNew) {
		return nil
	}
	return tasks
}

// LastOutcome is Outcome, but of a stage that is asleep it gives what that had before.
func (s *Stage) LastOutcome() (templates.Outcome, bool) {
	if s.Phase == Asleep && s.Previous != "" {
		return templates.Outcome{Outputs: s.Outputs, Sensitive: s.Sensitive}, true
	}
	return s.outcome()
}
