package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/admit"
	"github.com/usherq/usher/internal/wire"
)

func (s *Server) poolRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/pools", Access: Operator,
		ID: "list-pools", Summary: "List the warm pools and their windows"}, s.listPools)
	handle(s, Route{Method: http.MethodPost, Path: "/pools/windows", Access: Operator, Status: http.StatusCreated,
		ID: "add-window", Summary: "Size a pool for a span of time, and hold its room"}, s.addWindow)
	handle(s, Route{Method: http.MethodDelete, Path: "/pools/windows/{id}", Access: Operator,
		ID: "remove-window", Summary: "End a window now"}, s.removeWindow)
}

type windowRef struct {
	ID string `path:"id"`
}

func (s *Server) listPools(ctx context.Context, _ *struct{}) (*reply[wire.Pools], error) {
	pools, windows, err := s.Admitter.Pools(ctx)
	for i := 0; err == nil && i < len(pools); i++ {
		if member := pools[i].Member; member != "" {
			pools[i].Stages, err = s.Engine.Warmth(ctx, member)
		}
	}
	list := wire.Pools{Total: len(pools), Items: pools, Windows: make([]wire.Window, len(windows))}
	for i, w := range windows {
		w.Inputs = nil // they may be sensitive; the pool shows them masked
		list.Windows[i] = w
	}
	return &reply[wire.Pools]{list}, err
}

func (s *Server) addWindow(ctx context.Context, in *struct{ Body wire.NewWindow }) (*reply[wire.AddedWindow], error) {
	body, now := in.Body, time.Now().UTC().Truncate(time.Second)
	if body.From.IsZero() {
		body.From = now
	}
	if !body.Until.After(body.From) || !body.Until.After(now) {
		return nil, invalid("until", "expected a time in the future, and after from")
	}
	template, err := s.resolve(ctx, body.Template)
	if err != nil {
		return nil, err
	}
	inputs, err := template.Bind(body.Inputs)
	if err != nil {
		return nil, err
	}
	team, err := s.teamForWindow(ctx, body.Team)
	if err != nil {
		return nil, err
	}
	var added wire.AddedWindow
	// The cluster may grow before the window opens, so this is no refusal.
	if fit, err := s.Admitter.Fit(ctx, template, inputs); err != nil {
		added.Warnings = []string{"cannot tell whether it fits: " + problemFor(err).Detail}
	} else if fit.Empty < body.Size {
		added.Warnings = []string{fmt.Sprintf("the cluster as it is now could hold only %d of these, even if it were empty", fit.Empty)}
	}
	if cold := s.Planner.ColdPool(ctx, template, inputs); cold != "" {
		added.Warnings = append(added.Warnings, cold)
	}
	window := wire.Window{Template: body.Template, Inputs: body.Inputs, Size: body.Size, From: body.From, Until: body.Until, Team: team}
	if reason, _ := s.Admitter.ExplainWindow(ctx, window, template, inputs); reason != "" { // An outage has had its warning.
		added.Warnings = append(added.Warnings, "it holds only as many as its team may, which as things stand is not all: "+reason)
	}
	added.Window, err = s.Admitter.AddWindow(ctx, window)
	added.Inputs = nil
	return &reply[wire.AddedWindow]{added}, err
}

func (s *Server) removeWindow(ctx context.Context, in *windowRef) (*struct{}, error) {
	err := s.Admitter.RemoveWindow(ctx, in.ID)
	if errors.Is(err, admit.ErrNoWindow) {
		err = problem(http.StatusNotFound, "there is no window %.40q; usher pool lists them", in.ID)
	}
	return nil, err
}
