package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/admit"
)

func (s *Server) poolRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/pools", Access: Operator,
		ID: "list-pools", Summary: "List the warm pools and their windows"}, s.listPools)
	handle(s, Route{Method: http.MethodPost, Path: "/pools/windows", Access: Operator, Status: http.StatusCreated,
		ID: "add-window", Summary: "Size a pool for a span of time, and hold its room"}, s.addWindow)
	handle(s, Route{Method: http.MethodDelete, Path: "/pools/windows/{id}", Access: Operator,
		ID: "remove-window", Summary: "End a window now"}, s.removeWindow)
}

// Pools is every warm pool, and the windows that are open or still to come.
type Pools struct {
	Total   int            `json:"total"`
	Items   []admit.Pool   `json:"items"`
	Windows []admit.Window `json:"windows"`
}

// NewWindow is the body of POST /pools/windows.
type NewWindow struct {
	Template string                     `json:"template" minLength:"1" maxLength:"300" doc:"name, name:revision or name:tag."`
	Inputs   map[string]json.RawMessage `json:"inputs,omitempty"`
	Size     int                        `json:"size" minimum:"1" maximum:"10000"`
	From     time.Time                  `json:"from,omitzero" doc:"When the pool starts to fill. By default, now."`
	Until    time.Time                  `json:"until"`
}

// AddedWindow is the answer to POST /pools/windows.
type AddedWindow struct {
	admit.Window
	Warnings []string `json:"warnings,omitempty" doc:"Why the pool may not reach its size."`
}

type windowRef struct {
	ID string `path:"id"`
}

func (s *Server) listPools(ctx context.Context, _ *struct{}) (*reply[Pools], error) {
	pools, windows, err := s.Admitter.Pools(ctx)
	list := Pools{Total: len(pools), Items: pools, Windows: make([]admit.Window, len(windows))}
	for i, w := range windows {
		w.Inputs = nil // they may be sensitive; the pool shows them masked
		list.Windows[i] = w
	}
	return &reply[Pools]{list}, err
}

func (s *Server) addWindow(ctx context.Context, in *struct{ Body NewWindow }) (*reply[AddedWindow], error) {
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
	var added AddedWindow
	// The cluster may grow before the window opens, so this is no refusal.
	if fit, err := s.Admitter.Fit(ctx, template, inputs); err != nil {
		added.Warnings = []string{"cannot tell whether it fits: " + problemFor(err).Detail}
	} else if fit.Empty < body.Size {
		added.Warnings = []string{fmt.Sprintf("the cluster as it is now could hold only %d of these, even if it were empty", fit.Empty)}
	}
	added.Window, err = s.Admitter.AddWindow(ctx, admit.Window{
		Template: body.Template, Inputs: body.Inputs, Size: body.Size, From: body.From, Until: body.Until,
	})
	added.Inputs = nil
	return &reply[AddedWindow]{added}, err
}

func (s *Server) removeWindow(ctx context.Context, in *windowRef) (*struct{}, error) {
	err := s.Admitter.RemoveWindow(ctx, in.ID)
	if errors.Is(err, admit.ErrNoWindow) {
		err = problem(http.StatusNotFound, "there is no window %.40q; usher pool lists them", in.ID)
	}
	return nil, err
}
