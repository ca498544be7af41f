package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
)

// The types of event, beside one for each state that a request enters, which
// has the name of that state.
const (
	EventStage     = "stage"     // Stage is now in StageState
	EventMoved     = "moved"     // an operator changed its place in the list
	EventExtended  = "extended"  // it has a new ttl
	EventWarning   = "warning"   // it ends in RemainingMS; Reason is "idle", "expiry" or "preempted"
	EventDegraded  = "degraded"  // Stage is being repaired
	EventRecovered = "recovered" // every stage is healthy again
	EventOutputs   = "outputs"   // a claimed request's outputs changed
	EventApproval  = "approval"  // Task was asked for
	EventDecision  = "decision"  // someone decided on Task, or it timed out
	EventChange    = "change"    // Change moved on
	EventFlag      = "flag"      // Stage has data ready for its parents or children
	EventRound     = "round"     // the environment is now in Round
	EventNotice    = "notice"    // a module has something to say
)

// Event is one thing that happened to a request. It holds no sensitive value.
type Event struct {
	ID       string            `json:"id"`
	Time     time.Time         `json:"time"`
	Type     string            `json:"type"`
	Request  string            `json:"request"`
	Owner    string            `json:"owner"`
	Template string            `json:"template"`
	Revision int               `json:"revision,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// State and Epoch are the request's, after the event.
	State string `json:"state"`
	Epoch int    `json:"epoch,omitempty"`
	EventData
}

// EventData is the part of an event that depends on its type.
type EventData struct {
	Stage      string           `json:"stage,omitempty"`
	StageState string           `json:"stage_state,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	Detail     string           `json:"detail,omitempty"`
	Failure    *failure.Failure `json:"failure,omitempty"`
	Outputs    map[string]any   `json:"outputs,omitempty"`
	Change     *ChangeReport    `json:"change,omitempty"`
	Task       *Task            `json:"task,omitempty"`
	// WaitedMS comes with "starting". TookMS comes with "claimed", and with a
	// stage that is done.
	WaitedMS    int64 `json:"waited_ms,omitempty"`
	TookMS      int64 `json:"took_ms,omitempty"`
	RemainingMS int64 `json:"remaining_ms,omitempty"`
	IdleMS      int64 `json:"idle_ms,omitempty"`
	// To is "parents" or "children", for a flag.
	To       string          `json:"to,omitempty"`
	Round    int             `json:"round,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

func readEvent(id string, fields map[string]any) (Event, error) {
	r := &record{fields: fields}
	at, _ := parseEventID(id)
	event := Event{
		ID: id, Time: fromMillis(at.ms), Type: r.text("type"), Request: r.text("request"), Owner: r.text("owner"),
		Template: r.text("template"), Revision: r.int("revision"), State: r.text("state"), Epoch: r.int("epoch"),
	}
	r.decode("labels", &event.Labels)
	r.decode("data", &event.EventData)
	return event, r.err
}

func (f Filter) matches(event *Event) bool {
	template, revision, _ := strings.Cut(f.Template, ":")
	return (f.Owner == "" || f.Owner == event.Owner) && (template == "" || template == event.Template) &&
		(revision == "" || revision == strconv.Itoa(event.Revision)) && f.matchesLabels(event.Labels)
}

func (f Filter) matchesLabels(labels map[string]string) bool {
	for name, value := range f.Labels {
		if got, ok := labels[name]; !ok || got != value {
			return false
		}
	}
	return true
}

// eventID is the ID of an entry in a Redis stream.
type eventID struct{ ms, n int64 }

// parseEventID reads "" and "0" as the time before all events.
func parseEventID(text string) (eventID, error) {
	if text == "" || text == "0" {
		return eventID{}, nil
	}
	first, second, _ := strings.Cut(text, "-")
	ms, errMS := strconv.ParseUint(first, 10, 53)
	n, errN := strconv.ParseUint(second, 10, 53)
	if errMS != nil || errN != nil {
		return eventID{}, refuse(ErrInvalid, "%q is not the ID of an event", text)
	}
	return eventID{int64(ms), int64(n)}, nil
}

func (id eventID) String() string { return fmt.Sprintf("%d-%d", id.ms, id.n) }

func (id eventID) compare(other eventID) int {
	return cmp.Or(cmp.Compare(id.ms, other.ms), cmp.Compare(id.n, other.n))
}
