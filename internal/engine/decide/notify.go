package decide

import (
	"slices"

	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// longestInbox bounds what is kept for a module that is away. The oldest goes.
const longestInbox = 256

// readInbox passes on the messages that others have left for the stages.
func (p *pass) readInbox() {
	for _, message := range p.work.Inbox {
		p.out.Progress.Read++
		def := p.template.Stage(message.Stage)
		if def == nil {
			continue
		}
		s := p.stage(def)
		event := stages.Event{Type: message.Type, Detail: message.Detail, Round: message.Round, Metadata: message.Metadata}
		if message.To == "" {
			s.post(event)
			continue
		}
		for _, other := range p.template.Stages {
			if relation := relationOf(s, p.stage(other)); relation == map[string]string{"children": "parent", "parents": "child"}[message.To] {
				event.From, event.Relation = s.Name, relation
				p.stage(other).post(event)
			}
		}
	}
}

// relationOf says what one stage is to another: "parent", "child" or nothing.
func relationOf(s, other *Stage) string {
	switch {
	case slices.Contains(other.Parents, s.Name):
		return "parent"
	case slices.Contains(s.Parents, other.Name):
		return "child"
	}
	return ""
}

// tellNeighbours gives news of a stage to those of its parents and children that exist.
func (p *pass) tellNeighbours(s *Stage, eventType, detail string) {
	for _, other := range p.Stages {
		if relation := relationOf(s, other); relation != "" && other.mayExist() {
			other.post(stages.Event{Type: eventType, From: s.Name, Relation: relation, Detail: detail})
		}
	}
}

func (s *Stage) post(event stages.Event) {
	if s.Phase != Skipped {
		s.Inbox = append(s.Inbox, event)
	}
	if !s.busy { // a delivery in flight counts from the front
		s.Inbox = s.Inbox[max(len(s.Inbox)-longestInbox, 0):]
	}
}

// deliver tells a stage's module its news, in order and at least once.
func (p *pass) deliver(def *templates.Stage, s *Stage) {
	s.dropStaleFlags(p.work.Round)
	if len(s.Inbox) > 0 && s.mayExist() {
		p.ask(def, s, Notify, slices.Clone(s.Inbox)...)
	}
}

func (p *pass) takeReaction(s *Stage, delivered int, reaction stages.Reaction) {
	p.takeRemarks(s, stages.Result{State: reaction.State}, stages.Description{})
	s.Inbox, s.Refresh = s.Inbox[delivered:], s.Refresh || reaction.Apply
}

func (s *Stage) dropStaleFlags(round int) {
	if !s.busy {
		s.Inbox = slices.DeleteFunc(s.Inbox, func(e stages.Event) bool { return e.Type == stages.EventFlag && e.Round < round })
	}
}
