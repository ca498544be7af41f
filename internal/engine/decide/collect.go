package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const (
	// invalidResult is the reason of a batch whose result cannot be used.
	invalidResult = "invalid_result"
	// notKept is the reason of the notice that something which a job left is lost or altered.
	notKept = "not_kept"
)

// Collection is some allocations whose remains have yet to be kept. Until they are, their job
// is not purged, by the runner or by the sweeper.
type Collection struct {
	// Number counts an environment's collections.
	Number      int      `json:"number"`
	Stage       string   `json:"stage"`
	Job         string   `json:"job"`
	Namespace   string   `json:"namespace,omitempty"`
	Allocations []string `json:"allocations"`
	// Result and Files say which of those are to be read, beside the logs.
	Result bool `json:"result,omitempty"`
	Files  bool `json:"files,omitempty"`
	// Awaited says that the batch has succeeded, and its stage is done once this is.
	Awaited bool `json:"awaited,omitempty"`
	// Change is the change with which the allocations were undone, if they were.
	Change string `json:"change,omitempty"`

	busy                bool
	tries               int
	firstTry, notBefore moment
}

// Errand is a Collection with all else that it takes to carry it out.
type Errand struct {
	Collection
	// Holder and Order are as in kept.Log. Seed makes the files' handle, and is the same on every try.
	Holder, Order, Seed string
	Secrets             sensitive.Secrets
}

// Haul is what one try at an Errand has brought.
type Haul struct {
	// ResultRead says that Result, which may be nil, is the batch's, unless Invalid says why it has none.
	ResultRead bool
	Result     any
	Invalid    string
	// Files is empty if there are none.
	Files kept.Handle
	// Logs has the last lines, masked.
	Logs []string
	// Notes say what was not kept as it was written.
	Notes []string
	// Patience is for how long after the first try another may bring more.
	Patience time.Duration
}

// harvest is how far a batch's last run is from having been collected. It is only ever replaced whole.
type harvest struct {
	Job     string `json:"job"`
	Number  int    `json:"number"`
	Invalid string `json:"invalid,omitempty"`
	Note    string `json:"note,omitempty"`
}

// Unexited reports whether the next step needs to know if the collection's allocations have exited.
func (c Collection) Unexited() bool { return !c.Awaited && !c.busy }

// collecting reports whether the stage is a batch that has succeeded, and is not done yet.
func (s *Stage) collecting() bool { return s.Phase == Healthy && s.Batch() }

// finishBatch has what a batch has left collected, and only then calls its stage done.
func (p *pass) finishBatch(def *templates.Stage, s *Stage) {
	if job := p.Ledger.JobOf(s.Name); !s.Run.harvested(job.ID) {
		s.Run.Harvest, s.Run.Logs = &harvest{Job: job.ID, Number: p.Collected + 1}, nil
		p.addCollection(Collection{Stage: s.Name, Job: job.ID, Namespace: job.Namespace, Allocations: s.Run.Allocations, Result: true, Files: true, Awaited: true})
		s.Reason = "keeping its result, files and logs"
	}
	switch h := s.Run.Harvest; {
	case p.collection(h.Number) != nil:
	case h.Invalid != "":
		f := failure.New(invalidResult, "%s", h.Invalid)
		f.Logs = s.Run.Logs
		p.failOutright(def, s, *f)
	default:
		p.finishStage(s)
	}
}

func (r *Run) harvested(job string) bool { return r.Harvest != nil && r.Harvest.Job == job }

// isSpent reports whether a stage's job is a batch that has succeeded, and all that it left has been collected.
func (p *pass) isSpent(s *Stage) bool {
	job := p.Ledger.JobOf(s.Name).ID
	return s.Batch() && s.Run.harvested(job) && !p.uncollected(job)
}

func (p *pass) addCollection(c Collection) {
	p.Collected++
	c.Number = p.Collected
	p.Collections = append(p.Collections, c)
}

func (r *Record) collection(number int) *Collection {
	if i := slices.IndexFunc(r.Collections, func(c Collection) bool { return c.Number == number }); i >= 0 {
		return &r.Collections[i]
	}
	return nil
}

// uncollected reports whether one of the jobs has allocations whose remains are still wanted.
func (r *Record) uncollected(jobs ...string) bool {
	return slices.ContainsFunc(r.Collections, func(c Collection) bool { return slices.Contains(jobs, c.Job) })
}

// collect notes the allocations that this step has given up, and has collected whatever is due.
func (p *pass) collect(before *Record) {
	for _, was := range before.Sorted() {
		p.noteLeavers(before, was)
	}
	p.Collections = slices.DeleteFunc(p.Collections, func(c Collection) bool { return len(c.Allocations) == 0 })
	for i := range p.Collections {
		c := &p.Collections[i]
		exited, asked := p.in.Exited[c.Number]
		switch {
		case c.Unexited() && !asked:
			p.out.Wake = 0
		case !c.busy && (c.Awaited || exited) && p.due(c.notBefore):
			c.busy = true
			p.out.Calls = append(p.out.Calls, Call{Method: Collect, Errand: p.errand(*c)})
		}
	}
	p.out.Finish = p.out.Finish && len(p.Collections) == 0
}

// noteLeavers adds a collection for the allocations that are no longer a stage's. Of a service that
// is merely released, nothing is kept.
func (p *pass) noteLeavers(before *Record, was *Stage) {
	job, s := before.Ledger.JobOf(was.Name), p.Stages[was.Name]
	if job == nil || was.Run == nil || s == nil || was.Run.harvested(job.ID) || p.work.Stopping && !was.Batch() && s.Failure == nil {
		return
	}
	var seen, staying []string
	if s.Run != nil {
		seen = s.Run.Allocations
	}
	now := p.Ledger.JobOf(s.Name)
	if now != nil && now.ID == job.ID {
		staying = seen
	}
	leavers := without(slices.Compact(slices.Sorted(slices.Values(slices.Concat(was.Run.Allocations, seen)))), staying)
	for i, c := range p.Collections {
		if c.Job == job.ID && c.Unexited() { // One that is updated in place is out of sight only for a moment.
			p.Collections[i].Allocations = without(c.Allocations, staying)
		}
		leavers = without(leavers, c.Allocations)
	}
	if len(leavers) == 0 {
		return
	}
	c := Collection{Stage: s.Name, Job: job.ID, Namespace: job.Namespace, Allocations: leavers}
	if change := cmp.Or(p.Change, before.Change); change.undoing() { // This step may have finished it.
		c.Change = change.ID
	}
	// What a batch that failed has written is often what explains it.
	if now == nil && s.Batch() && !s.Ran() && (p.work.Stopping || s.Phase == FellBack) {
		c.Result, c.Files, s.Run.Harvest = true, true, &harvest{Job: job.ID, Number: p.Collected + 1}
	}
	p.addCollection(c)
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(unwanted, item) })
}

func (p *pass) errand(c Collection) Errand {
	e := Errand{
		Collection: c, Holder: kept.PoolHolder(p.Ledger.Environment), Order: fmt.Sprintf("%06d-%09d", 0, c.Number),
		Seed: p.work.Token("files of " + c.Job), Secrets: slices.Clone(p.Secrets),
	}
	if request := p.work.Request; request != nil {
		e.Holder, e.Order = request.ID, fmt.Sprintf("%06d-%09d", request.Epoch, c.Number)
	}
	return e
}

// holdJobs keeps from the sweeper, which purges what is retired, the jobs that are yet to be collected.
func (p *pass) holdJobs() {
	out := &p.out.Progress
	held := slices.DeleteFunc(slices.Clone(out.Retired), func(job string) bool { return !p.uncollected(job) })
	out.Jobs, out.Retired = append(out.Jobs, held...), without(out.Retired, held)
}

// takeHaul keeps a result as soon as it has been read, since a later try may find the folder gone.
func (p *pass) takeHaul(number int, haul Haul) {
	c := p.collection(number)
	if c == nil {
		return
	}
	if c.tries++; c.tries == 1 {
		c.firstTry = p.Clock
	}
	again := p.Clock < c.firstTry+haul.Patience
	note := p.quote(strings.Join(haul.Notes, "; "))
	if s := p.Stages[c.Stage]; s != nil && s.Run != nil && s.Run.Harvest != nil && s.Run.Harvest.Number == number {
		p.takeHarvest(s, c, haul, note, again)
	}
	if again {
		c.notBefore = min(p.Clock+min(failure.Backoff(c.tries-1), longestPause), c.firstTry+haul.Patience)
		return
	}
	if note != "" {
		p.emit(queue.EventNotice, queue.EventData{Stage: c.Stage, Reason: notKept, Detail: note})
	}
	p.Collections = slices.DeleteFunc(p.Collections, func(other Collection) bool { return other.Number == number })
}

func (p *pass) takeHarvest(s *Stage, c *Collection, haul Haul, note string, again bool) {
	h := *s.Run.Harvest
	s.Run.Harvest = &h
	if len(haul.Logs) > 0 && c.Awaited {
		s.Run.Logs = haul.Logs
	}
	if c.Result && (haul.ResultRead || !again) {
		// An invalid one leaves the last run's as it is, sensitive or not, for a change to go back to.
		if c.Result, h.Invalid = false, p.quote(haul.Invalid); h.Invalid == "" {
			p.setCollected(s, kept.ResultOutput, haul.Result, haul.ResultRead)
		}
	}
	switch {
	case !again && haul.Files == "":
		h.Note = note
		p.setCollected(s, kept.FilesOutput, map[string]any{}, true)
	case !again:
		h.Note = note
		p.setCollected(s, kept.FilesOutput, string(haul.Files), true)
	case s.collecting():
		s.Reason = "trying again, since " + note
	}
}

// setCollected sets or drops an output, unless the stage's module gives one of that name.
func (p *pass) setCollected(s *Stage, name string, value any, known bool) {
	if _, taken := s.Outputs[name]; taken && !slices.Contains(s.Run.Collected, name) {
		return
	}
	outputs := map[string]any{}
	maps.Copy(outputs, s.Outputs)
	if outputs[name] = value; !known {
		delete(outputs, name)
	}
	s.Run.Collected, s.Sensitive = append(without(s.Run.Collected, []string{name}), name), without(s.Sensitive, []string{name})
	if name == kept.ResultOutput && (p.Secrets.Within(value) || p.Secrets.Within(keysWithin(value))) {
		s.Sensitive = append(s.Sensitive, name)
	}
	p.setOutputs(s, outputs)
}

// carryCollected adds to a module's new outputs those that came from the batch's last run, which
// hold until there is another. It returns the names of the sensitive ones among them.
func (s *Stage) carryCollected(outputs map[string]any) (hidden []string) {
	if s.Run == nil {
		return nil
	}
	s.Run.Collected = without(s.Run.Collected, slices.Collect(maps.Keys(outputs)))
	for _, name := range s.Run.Collected {
		if value, known := s.Outputs[name]; known {
			outputs[name] = value
		}
		if slices.Contains(s.Sensitive, name) {
			hidden = append(hidden, name)
		}
	}
	return hidden
}

func keysWithin(value any) (keys []any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			keys = append(keys, keysWithin(item)...)
		}
	case map[string]any:
		for key, item := range value {
			keys = append(append(keys, key), keysWithin(item)...)
		}
	}
	return keys
}

// unkept says what of a batch's last run was not kept as it was written.
func (r *Run) unkept() string {
	if r.Harvest == nil {
		return ""
	}
	return r.Harvest.Note
}

// withLostResults adds to the failure of a stage's expressions why a parent has no result.
func (p *pass) withLostResults(s *Stage, f failure.Failure) failure.Failure {
	for _, name := range s.Parents {
		parent := p.Stages[name]
		if _, known := parent.Outputs[kept.ResultOutput]; !known && parent.Batch() && parent.Run.unkept() != "" {
			f.Detail += fmt.Sprintf(" (stage %q has run, but %s)", name, parent.Run.unkept())
		}
	}
	return f
}
