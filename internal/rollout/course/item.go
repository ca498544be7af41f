package course

import (
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/base/excerpt"
	"github.com/usherq/usher/queue"
)

// longestDetail keeps a page of requests small, whatever their failures say.
const longestDetail = 500

// ItemState is where one request stands in a rollout.
type ItemState string

// The states of a request in a rollout.
const (
	Pending    ItemState = "pending"
	Changing   ItemState = "changing"
	Overdue    ItemState = "overdue" // its change goes on, and is no longer waited for
	Moved      ItemState = "moved"
	RolledBack ItemState = "rolled_back"
	Failed     ItemState = "failed"  // its change was refused when its turn came, or ended the request
	Refused    ItemState = "refused" // it could not be sent its change
	Skipped    ItemState = "skipped" // the rollout does not apply to it, or no longer

	Reverting   ItemState = "reverting"
	Reverted    ItemState = "reverted"
	NotReverted ItemState = "not_reverted"
)

// ItemStates lists them in the order in which they are shown.
var ItemStates = []ItemState{Moved, Reverted, Changing, Reverting, Overdue, RolledBack, Failed, Refused, NotReverted, Skipped, Pending}

// LeftBehind reports whether a request in this state is not where the rollout was to take it.
func (s ItemState) LeftBehind() bool {
	return slices.Contains([]ItemState{Overdue, RolledBack, Failed, Refused, NotReverted}, s)
}

// Item is what a rollout knows of one request.
type Item struct {
	Request string `json:"request"`
	Owner   string `json:"owner"`
	Name    string `json:"name,omitempty"`
	// From is the pins that it had when it was selected, and Toward those of a change that was under way then.
	From   string `json:"from"`
	Toward string `json:"toward,omitempty"`
	// Order decides when its turn comes.
	Order string `json:"order"`

	State  ItemState `json:"state"`
	Detail string    `json:"detail,omitempty"`
	// Change is the ID of the change that it was sent, until that is over. Counted says that it is among the Rollbacks.
	Change  string `json:"change,omitempty"`
	Counted bool   `json:"counted,omitempty"`
	// Gave is the digest of the revisions and inputs that it was last sent.
	Gave string `json:"gave,omitempty"`
}

// Sent reports whether its batch is waiting for its change.
func (i *Item) Sent() bool { return i.State == Changing || i.State == Reverting }

func (i *Item) goesBack() bool { return i.State == Reverting || i.State == NotReverted }

func (i *Item) owns(change *queue.Change) bool { return change != nil && change.ID == i.Change }

// Add selects a request. Those that run come first: the others take any change at
// once, and so show nothing about the revision.
func (c *Course) Add(r *queue.Request) Item {
	rank := 2
	switch {
	case r.State == queue.Claimed && r.Changing == nil && r.Queued == nil:
		rank = 0
	case r.Environment != "":
		rank = 1
	}
	item := Item{Request: r.ID, Owner: r.Owner, Name: r.Name, From: r.Pins, Order: fmt.Sprintf("%d%08d", rank, c.Total()), State: Pending}
	if newest := r.Newest().Pins; newest != r.Pins {
		item.Toward = newest
	}
	c.Counts[Pending]++
	return item
}

// set moves an item to a state. Unless that is one of being sent, the item leaves the batch.
func (c *Course) set(item *Item, state ItemState, detail string) {
	if c.Counts[item.State]--; c.Counts[item.State] == 0 {
		delete(c.Counts, item.State)
	}
	c.Counts[state]++
	if item.State, item.Detail = state, excerpt.Of(detail, longestDetail); !item.Sent() {
		c.leaveBatch(item)
	}
}

func (c *Course) leaveBatch(item *Item) {
	c.Batch = slices.DeleteFunc(c.Batch, func(id string) bool { return id == item.Request })
}
