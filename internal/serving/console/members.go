package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"time"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// running is what an array counts its members as, from their admission to their end.
const running = "running"

type membersData struct {
	wire.RequestPage
	Array wire.Request
	Tally tally
}

func membersPage(v *visit) (*page, error) {
	array, err := v.loadRequest()
	if err != nil {
		return nil, err
	}
	m := array.Members
	if m == nil {
		return &page{redirect: "/ui/requests/" + array.ID}, nil
	}
	data := &membersData{Array: array.Request, Tally: newTally(
		map[string]int{queue.Completed: m.Completed, queue.Failed: m.Failed, queue.Released: m.Released, running: m.Running, queue.Waiting: m.Waiting},
		queue.Completed, queue.Failed, queue.Released, running, queue.Waiting,
	)}
	for i, part := range data.Tally.Parts {
		if part.State == running {
			data.Tally.Parts[i].Filter = queue.Starting
		}
	}
	query := v.passOn("state", "cursor")
	query.Set("parent", array.ID)
	err = v.list("/job", query, tableRows, &data.RequestPage, &data.RequestPage)
	title := "Members of " + cmp.Or(array.Name, array.ID)
	return &page{file: "members.html", Title: title, Section: "requests", Live: cmp.Or(array.live(), polled), Data: data}, err
}

// Ended counts the members that are over.
func (d *membersData) Ended() int {
	m := d.Array.Members
	return m.Completed + m.Failed + m.Released
}

// OwnInputs returns the inputs of a member that its array does not have.
func (d *membersData) OwnInputs(member wire.Request) map[string]json.RawMessage {
	own, common := fields(member.Inputs), fields(d.Array.Inputs)
	maps.DeleteFunc(own, func(name string, value json.RawMessage) bool { return bytes.Equal(value, common[name]) })
	return own
}

// Ran is how long a member ran, or has been running. It is empty for one that has not started.
func (*membersData) Ran(member wire.Request) string {
	switch {
	case member.AdmittedAt.IsZero() || member.State == queue.Waiting:
		return ""
	case member.EndedAt.IsZero():
		return span(time.Since(member.AdmittedAt))
	}
	return span(member.EndedAt.Sub(member.AdmittedAt))
}
