package engine

import (
	"context"
	"slices"

	"github.com/usherq/usher/stages"
)

// longestInbox bounds what is kept for a module that is away. The oldest goes.
const longestInbox = 256

// readInbox passes on the messages that others have left for the stages.
func (w *worker) readInbox() {
	for _, message := range w.work.Inbox[min(w.next.Read, len(w.work.Inbox)):] {
		w.next.Read++
		def := w.template.Stage(message.Stage)
		if def == nil {
			continue
		}
		s := w.stage(def)
		event := stages.Event{Type: message.Type, Detail: message.Detail, Round: message.Round, Metadata: message.Metadata}
		if message.To == "" {
			s.post(event)
			continue
		}
		for _, other := range w.template.Stages {
			if relation := relationOf(s, w.stage(other)); relation == map[string]string{"children": "parent", "parents": "child"}[message.To] {
				event.From, event.Relation = s.Name, relation
				w.stage(other).post(event)
			}
		}
	}
}

// relationOf says what one stage is to another: "parent", "child" or nothing.
func relationOf(s, other *stage) string {
	switch {
	case slices.Contains(other.Parents, s.Name):
		return "parent"
	case slices.Contains(s.Parents, other.Name):
		return "child"
	}
	return ""
}

// tellNeighbours gives news of a stage to those of its parents and children that exist.
func (w *worker) tellNeighbours(s *stage, eventType, detail string) {
	for _, other := range w.Stages {
		if relation := relationOf(s, other); relation != "" && other.Begun {
			other.post(stages.Event{Type: eventType, From: s.Name, Relation: relation, Detail: detail})
		}
	}
}

func (s *stage) post(event stages.Event) {
	if s.State != stages.StageSkipped {
		s.Inbox = append(s.Inbox, event)
	}
	if !s.busy { // a delivery in flight counts from the front
		s.Inbox = s.Inbox[max(len(s.Inbox)-longestInbox, 0):]
	}
}

// deliver tells a stage's module its news, in order and at least once.
func (w *worker) deliver(s *stage) {
	s.dropStaleFlags(w.work.Round)
	if len(s.Inbox) == 0 || !s.Begun {
		return
	}
	events := slices.Clone(s.Inbox)
	notifyAll := func(module stages.Module, ctx context.Context, about stages.Call) (all stages.Reaction, _ error) {
		for _, event := range events {
			reaction, err := module.Notify(ctx, about, event)
			if err != nil {
				return all, err
			}
			if all.Apply = all.Apply || reaction.Apply; reaction.State != nil {
				all.State, about.State = reaction.State, reaction.State
			}
		}
		return all, nil
	}
	ask(w, s, s.action(), notifyAll, func(reaction stages.Reaction, _ stages.Description) {
		w.takeRemarks(s, stages.Result{State: reaction.State}, stages.Description{})
		s.Inbox, s.Refresh = s.Inbox[len(events):], s.Refresh || reaction.Apply
	})
}

func (s *stage) dropStaleFlags(round int) {
	if !s.busy {
		s.Inbox = slices.DeleteFunc(s.Inbox, func(e stages.Event) bool { return e.Type == stages.EventFlag && e.Round < round })
	}
}
