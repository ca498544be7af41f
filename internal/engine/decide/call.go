package decide

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// longestPause bounds the wait between calls to a module that is away.
	longestPause = 5 * time.Second
	// outagePause is the wait before a call that failed of an outage is made again.
	outagePause = time.Second
)

// Method is what a call asks for.
type Method string

// The methods. All but CheckChange and Collect are a module's.
const (
	Plan    Method = "plan"
	Apply   Method = "apply"
	Destroy Method = "destroy"
	Notify  Method = "notify"
	// CheckChange asks Nomad and the modules whether a change can be made.
	CheckChange Method = "check_change"
	// Collect keeps what some allocations have left.
	Collect Method = "collect"
)

// Call is a question whose answer a later step takes. A stage has one in flight at most.
type Call struct {
	Method Method
	Kind   string
	About  stages.Call
	// Events go with Notify, to be told in order, Change with CheckChange, and Errand with Collect.
	Events []stages.Event
	Change queue.Change
	Errand Errand

	// The stage's block and state when the call was made.
	def   *templates.Stage
	state stages.State
}

// Answer has the field that its call's method fills, or an error.
type Answer struct {
	Call
	Err         error
	Description stages.Description
	Plan        stages.Plan
	Result      stages.Result
	Reaction    stages.Reaction
	Check       Check
	Haul        Haul
}

// ask has a stage's module called after the commit, unless a call is in flight or it is too
// soon. A later step takes the answer, in takeAnswer.
func (p *pass) ask(def *templates.Stage, s *Stage, method Method, events ...stages.Event) {
	held := p.now.Before(s.heldUntil)
	p.out.Outage = p.out.Outage || held
	if s.busy || held || !p.due(s.notBefore) {
		return
	}
	action := s.action()
	if s.stopping() {
		action = stages.Destroy
	}
	s.busy = true
	p.out.Calls = append(p.out.Calls, Call{
		Method: method, Kind: s.Kind, About: p.Describe(p.work, p.template, p.in.Address, s, action), Events: events,
		def: def, state: s.Phase.State(),
	})
}

func (p *pass) dropCalls() {
	for _, call := range p.out.Calls {
		p.noteAnswered(call)
	}
	p.out.Calls = nil
}

func (p *pass) noteAnswered(call Call) {
	if call.Method == Collect {
		if c := p.collection(call.Errand.Number); c != nil {
			c.busy = false
		}
	} else if call.Method != CheckChange {
		p.Stages[call.About.Stage].busy = false
	} else if p.Change != nil && p.Change.ID == call.Change.ID {
		p.Change.busy = false
	}
}

func (p *pass) takeAnswer(a Answer) {
	if p.noteAnswered(a.Call); a.Method == CheckChange {
		p.takeCheck(a)
		return
	}
	if a.Method == Collect {
		p.takeHaul(a.Errand.Number, a.Haul)
		return
	}
	s := p.Stages[a.About.Stage]
	if a.Err != nil {
		p.takeSilence(s, a.Err)
		return
	}
	if s.Phase.State() != a.state && !s.in(donePhases...) && !s.launching() {
		// The stage has been given up on in the meantime, but whoever removes it needs its state.
		p.takeRemarks(s, a.Result, a.Description)
		return
	}
	s.misses = 0
	switch {
	case a.Method == Plan && s.stopping():
		p.takeRemovalPlan(s, a.Plan)
	case a.Method == Plan:
		p.takePlan(a.def, s, a.Plan, a.Description)
	case a.Method == Apply:
		p.takeResult(a.def, s, a.Result, a.Description)
	case a.Method == Destroy:
		p.takeDestroyed(s, a.Result, a.Description)
	case a.Method == Notify:
		p.takeReaction(s, len(a.Events), a.Reaction)
	}
}

// takeSilence handles a call that got no answer. A failure is the module's own
// absence, and pauses the stage; any other error is an outage of a server.
func (p *pass) takeSilence(s *Stage, err error) {
	f, own := AsFailure(err)
	if own {
		s.notBefore = p.Clock + min(failure.Backoff(s.misses), longestPause)
		s.misses++
	} else {
		s.heldUntil = p.now.Add(outagePause)
	}
	switch {
	case !s.applying() && !s.stopping() && s.Phase != Suspending:
	case own && s.applying() && !p.halts(s) && p.template != nil && p.template.Stage(s.Name) != nil:
		p.pauseOrFail(p.template.Stage(s.Name), s, f)
	default:
		s.Reason = p.quote(err.Error())
	}
}

// Describe tells a module of its stage. The template is nil if it is not loaded.
func (r *Record) Describe(work queue.Work, template *templates.Template, address string, s *Stage, action stages.Action) stages.Call {
	about := stages.Call{
		Request: stages.Request{Template: work.Template}, Environment: r.Ledger.Environment, Stage: s.Name, Action: action,
		Config: json.RawMessage(s.Config), Previous: json.RawMessage(s.Previous), State: s.ModuleState, Decisions: s.Decisions,
		Usher: address, Token: work.Token(s.Name),
	}
	if s.Config == "" {
		about.Config = json.RawMessage(`{}`)
	}
	if request := work.Request; request != nil {
		about.Epoch = request.Epoch
		about.Request = stages.Request{
			ID: request.ID, Owner: request.Owner, Name: request.Name, Labels: request.Labels,
			Template: request.Template, Revision: request.Revision,
		}
	}
	if template != nil {
		about.Request.Template, about.Request.Revision = template.Name, template.Revision
	}
	for _, other := range r.Sorted() {
		if other.Run != nil {
			about.Endpoints = append(about.Endpoints, other.Run.Endpoints...)
		}
	}
	if s.Run != nil {
		about.Nodes = slices.Clone(s.Run.Nodes)
	}
	return about
}

// action is what applying the stage amounts to.
func (s *Stage) action() stages.Action {
	if s.Previous == "" {
		return stages.Create
	}
	return stages.Update
}

// AsFailure tells a verdict from an outage.
func AsFailure(err error) (failure.Failure, bool) {
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return *f, true
	}
	return failure.Failure{}, false
}

// configFailure puts any error that is no failure already down to a stage's config.
func configFailure(err error) failure.Failure {
	if f, ok := AsFailure(err); ok {
		return f
	}
	return *failure.New(failure.InvalidConfig, "%v", err)
}
