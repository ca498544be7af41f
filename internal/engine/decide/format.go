package decide

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// storedRecord is a record in format 1, which has flags beside a stage's public
// state where a Record has phases. It is written as well as read, so that replicas
// of the first release can take an environment over in a rolling upgrade.
type storedRecord struct {
	Record
	Stages map[string]storedStage `json:"stages"`
}

type storedStage struct {
	Stage
	State   stages.State `json:"state"`
	Handled bool         `json:"handled,omitempty"`
	Planned bool         `json:"planned,omitempty"`
	Begun   bool         `json:"begun,omitempty"`
	Touched bool         `json:"touched,omitempty"`
	Run     *storedRun   `json:"run,omitempty"`
	// Suspending is of format 2.
	Suspending bool `json:"suspending,omitempty"`
}

type storedRun struct {
	Run
	Pulling bool `json:"pulling,omitempty"`
	Sick    bool `json:"sick,omitempty"`
}

// Encode returns the record as it is stored.
func (r *Record) Encode() ([]byte, error) {
	stored := storedRecord{Record: *r, Stages: make(map[string]storedStage, len(r.Stages))}
	for name, s := range r.Stages {
		flagged := storedStage{
			Stage: *s, State: s.Phase.State(), Handled: s.Phase == FellBack, Suspending: s.Phase == Suspending,
			Planned: !s.in(Waiting, Skipped, Planning, PlanningRemoval), Begun: s.mayExist(), Touched: s.touched(),
		}
		if s.Run != nil {
			flagged.Run = &storedRun{Run: *s.Run, Pulling: s.Run.Awaits == pulling, Sick: s.Phase == Ailing}
		}
		stored.Stages[name] = flagged
	}
	return json.Marshal(stored)
}

// WithoutClock returns the part of an encoded record that follows its first field, the clock.
func WithoutClock(record []byte) []byte {
	_, rest, _ := bytes.Cut(record, []byte(","))
	return rest
}

// Decode returns an environment's record, or a new one if none has been stored.
func Decode(environment string, work queue.Work) (*Record, error) {
	stored := storedRecord{Record: Record{Ledger: workload.NewLedger(environment, work.Template)}}
	if len(work.Record) == 0 {
		stored.Admitted = work.Needs
	} else if err := exact.Unmarshal(work.Record, &stored); err != nil {
		return nil, fmt.Errorf("read the record of environment %s: %w", environment, err)
	}
	r := &stored.Record
	r.Stages = make(map[string]*Stage, len(stored.Stages))
	for name, flagged := range stored.Stages {
		s := &flagged.Stage
		s.Phase, s.resource = flagged.phase(), flagged.resourceState()
		if flagged.Run != nil {
			s.Run = &flagged.Run.Run
			s.Run.Awaits = flagged.awaits()
		}
		r.Stages[name] = s
	}
	return r, nil
}

func (s storedStage) phase() Phase {
	among := func(unplanned, open, cleared Phase) Phase {
		switch {
		case !s.Planned:
			return unplanned
		case len(s.Approvals) > 0:
			return open
		}
		return cleared
	}
	switch {
	case s.State == stages.StageApplying:
		return among(Planning, Approving, Applying)
	case s.Suspending:
		return Suspending
	case s.State == stages.StageStopping:
		return among(PlanningRemoval, ApprovingRemoval, Draining) // That the tasks have exited is found out again.
	case s.State == stages.StageFailed && s.Handled:
		return FellBack
	case s.State == stages.StageDone && s.Run != nil && s.Run.Sick:
		return Ailing
	}
	return Phase(s.State)
}

func (s storedStage) resourceState() resource {
	switch {
	case s.Begun && s.Touched:
		return uncertain
	case s.Begun:
		return confirmed
	case s.Touched:
		return abandoned
	}
	return noResource
}

// awaits works out for the first release's records what later ones say.
func (s storedStage) awaits() startStep {
	switch {
	case s.Run.Awaits != "":
		return s.Run.Awaits
	case s.State == stages.StageSubmitted:
		return placing
	case s.Run.Pulling:
		return pulling
	case s.Run.Batch && s.State == stages.StageRunning:
		return working
	}
	return booting
}

// convert copies a value through JSON, so that it is as it will be when stored.
func convert(from, into any) error {
	text, err := json.Marshal(from)
	if err != nil || string(text) == "null" {
		return err
	}
	return exact.Unmarshal(text, into)
}
