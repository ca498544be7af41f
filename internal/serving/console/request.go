package console

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// mostPredecessors is how many of the requests that one comes after are read for its page.
const mostPredecessors = 10

// shown is a request with what its pages ask about it.
type shown struct {
	wire.Request
	// Order lists the stages, parents first.
	Order []string
	Graph graph
	// Revealable says that something is masked which the visitor may see.
	Revealable bool
	// Links are the outputs that can be opened, Idle and Expiring say that the request is about to be
	// released, or to sleep, and SeesUse that a route counts its use. Only loadForUse fills them in.
	Links                   []link
	Idle, Expiring, SeesUse bool
}

func (r *shown) Ended() bool { return queue.Request{State: r.State}.Ended() }

// Progress is the share of the start that is over, from 0 to 1.
func (r *shown) Progress() float64 { return wire.Progress(r.Stages) }

// Routed reports whether the gateway stands before it, which keeps its address.
func (r *shown) Routed() bool { return r.hasStage(isRoute) }

func isRoute(s queue.StageStatus) bool {
	return s.Kind == "route" && s.State != string(stages.StageSkipped)
}

func (r *shown) seesUse(template wire.Template) bool {
	routes := maps.Clone(r.Stages)
	for _, stage := range template.Stages {
		if stage.IgnoresUse {
			delete(routes, stage.Name)
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(routes)), isRoute)
}

// SleepEndsFirst reports whether, left asleep, it will be released before its lease is over.
func (r *shown) SleepEndsFirst() bool {
	return !r.SleepEndsAt.IsZero() && (r.ExpiresAt.IsZero() || r.SleepEndsAt.Before(r.ExpiresAt))
}

// HasTasks reports whether anything of it can have written a log.
func (r *shown) HasTasks() bool {
	return len(r.NomadJobs) > 0 || r.hasStage(func(s queue.StageStatus) bool { return s.Kind == "job" || len(s.Logs) > 0 })
}

// HasFiles reports whether its batches have left any.
func (r *shown) HasFiles() bool { return len(kept.FilesOf(r.Stages)) > 0 }

func (r *shown) hasStage(is func(queue.StageStatus) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Stages)), is)
}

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

// loadForUse is loadRequest for the pages from which an environment is used.
func (v *visit) loadForUse() (*shown, error) {
	r, err := v.loadRequest()
	if err != nil {
		return nil, err
	}
	if r.State == queue.Claimed && (!r.IdleAt.IsZero() || !r.ExpiresAt.IsZero()) {
		template, _ := v.loadTemplateOf(r) // without it, the defaults will do
		warning := warningOf(template)
		r.SeesUse = r.seesUse(template)
		r.Idle = !r.IdleAt.IsZero() && time.Until(r.IdleAt) <= warning
		r.Expiring = !r.ExpiresAt.IsZero() && time.Until(r.ExpiresAt) <= warning
	}
	r.Links, err = v.linksOf(r)
	return r, err
}

// lookUp returns the request with an ID or a name, or nil if the visitor has no one such request.
func (v *visit) lookUp(ref string) (r *wire.Request, err error) {
	err = v.get("/job/"+url.PathEscape(ref), &r)
	if refusedWith(err, http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity) != "" {
		return nil, nil
	}
	return r, err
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
	// Predecessors has the first few of After by ID, unless they are gone.
	Predecessors map[string]*wire.Request
	// NomadUI is empty for anyone but an operator.
	NomadUI string
}

func requestPage(v *visit) (*page, error) {
	if v.me.Guest != nil {
		return &page{redirect: "/ui/room/" + v.segment("id")}, nil
	}
	r, err := v.loadForUse()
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
	data.Predecessors = map[string]*wire.Request{}
	for _, after := range r.After[:min(len(r.After), mostPredecessors)] {
		if data.Predecessors[after.Request], err = v.lookUp(after.Request); err != nil {
			return nil, err
		}
	}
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
