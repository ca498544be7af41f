package console

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// defaultWarning is how early the waiting room warns, if the template does not say.
const defaultWarning = time.Minute

// shown is a request with what its pages ask about it.
type shown struct {
	wire.Request
	// Order lists the stages, parents first.
	Order []string
	Graph graph
	// Revealable says that something is masked which the visitor may see.
	Revealable bool
}

func (r *shown) Ended() bool { return queue.Request{State: r.State}.Ended() }

// Progress is the share of the start that is over, from 0 to 1.
func (r *shown) Progress() float64 { return wire.Progress(r.Stages) }

func (v *visit) loadRequest() (*shown, error) {
	r := &shown{}
	if err := v.get("/job/"+v.segment("id")+"?"+v.passOn("reveal").Encode(), &r.Request); err != nil {
		return nil, err
	}
	var nodes []node
	for _, name := range slices.Sorted(maps.Keys(r.Stages)) {
		stage := r.Stages[name]
		nodes = append(nodes, node{ID: name, Label: name, Note: stage.Kind + " · " + stage.State, State: stage.State, Parents: stage.Parents})
	}
	r.Graph = layOut(nodes)
	slices.SortStableFunc(r.Graph.Nodes, func(a, b node) int { return a.X - b.X })
	for _, n := range r.Graph.Nodes {
		r.Order = append(r.Order, n.ID)
	}
	for _, value := range r.Outputs {
		r.Revealable = r.Revealable || value == templates.Mask && v.me.CanReveal(r.Owner)
	}
	return r, nil
}

// live returns the stream of what happens to the request from now on.
func (r *shown) live() string {
	if r.Ended() {
		return ""
	}
	return "/job/" + r.ID + "/events?after=" + r.LastEvent
}

// loadTemplateOf returns the revision that a request runs. A guest can read only
// the one that their invitation names now.
func (v *visit) loadTemplateOf(r *shown) (template wire.Template, err error) {
	if guest := v.guestOf(r); guest != nil {
		err = v.as(*guest).get("/invitation", &template)
		return template, err
	}
	err = v.get(fmt.Sprintf("/templates/%s:%d", url.PathEscape(r.Template), r.Revision), &template)
	return template, err
}

type requestData struct {
	*shown
	Events    []queue.Event
	Timeline  *timeline
	Approvals []wire.Approval
	// NomadUI is empty for anyone but an operator.
	NomadUI string
}

func requestPage(v *visit) (*page, error) {
	if v.me.Guest != nil {
		return &page{redirect: "/ui/room/" + v.segment("id")}, nil
	}
	r, err := v.loadRequest()
	if err != nil {
		return nil, err
	}
	var events wire.Timeline
	if err := v.get("/job/"+r.ID+"/timeline", &events); err != nil {
		return nil, err
	}
	var approvals wire.Approvals
	if err := v.get("/approvals/"+r.ID, &approvals); err != nil {
		return nil, err
	}
	data := requestData{shown: r, Events: events.Items, Timeline: newTimeline(events.Items, time.Now()), Approvals: approvals.Items}
	if v.me.Is(auth.Operator) {
		data.NomadUI = v.NomadUI
	}
	if len(r.Stages) == 0 {
		// Until it starts, only its template knows its stages. The page can do without.
		template, _ := v.loadTemplateOf(r)
		r.Graph = templateGraph(template)
		for i, n := range r.Graph.Nodes {
			if r.Failure != nil && r.Failure.Stage == n.ID {
				r.Graph.Nodes[i].State = queue.Failed
			}
		}
	}
	return &page{file: "request.html", Title: r.Template + " · " + r.State, Section: "requests", Live: r.live(), Data: data}, nil
}

type changeData struct {
	*shown
	Controls []control
}

func changePage(v *visit) (*page, error) {
	r, err := v.loadRequest()
	if err != nil {
		return nil, err
	}
	template, err := v.loadTemplateOf(r)
	data := changeData{r, controls(template.Inputs, fields(r.Inputs))}
	return &page{file: "change.html", Title: "Change " + r.Template, Section: "requests", Data: data}, err
}

type roomData struct {
	*shown
	// Idle and Expiring say that the request is about to be released, or to sleep.
	Idle, Expiring bool
	// Seat is nil unless the visitor has the request as a guest.
	Seat *seat
}

func roomPage(v *visit) (*page, error) {
	r, err := v.loadRequest()
	if err != nil {
		return nil, err
	}
	data, title := roomData{shown: r}, capital(r.State)
	if guest := v.guestOf(r); guest != nil {
		if data.Seat, err = v.loadSeat(*guest); err != nil {
			return nil, err
		}
	}
	switch r.State {
	case queue.Waiting:
		title = fmt.Sprintf("Number %d in line", r.Position)
	case queue.Claimed:
		warning := v.warningFor(r)
		data.Idle = !r.IdleAt.IsZero() && time.Until(r.IdleAt) <= warning
		data.Expiring = !r.ExpiresAt.IsZero() && time.Until(r.ExpiresAt) <= warning
		if title = "Ready"; data.Idle {
			title = "Still there?"
		}
	}
	return &page{file: "room.html", Title: title, Section: "requests", Live: r.live(), Data: data}, nil
}

func (v *visit) warningFor(r *shown) time.Duration {
	if r.IdleAt.IsZero() && r.ExpiresAt.IsZero() {
		return 0
	}
	template, _ := v.loadTemplateOf(r) // without it, the default will do
	if warning, err := time.ParseDuration(template.Lease["warn"]); err == nil {
		return warning
	}
	if idle, err := time.ParseDuration(template.Lease["idle"]); err == nil {
		return min(defaultWarning, idle/2)
	}
	return defaultWarning
}
