package admit

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// wanted is a pool that a template's latest revision or a window asks for.
type wanted struct {
	template  *templates.Template
	spec      queue.Spec
	size, max int
	// windows are open or still to come.
	windows []Window
}

// wantedPools reads the templates and the windows, and Redis's time.
func (a *Admitter) wantedPools(ctx context.Context) ([]*wanted, time.Time, error) {
	names, err := a.templates.Names(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	var pools []*wanted
	poolOf := func(template *templates.Template, inputs json.RawMessage) *wanted {
		spec := specOf(template, inputs)
		at := slices.IndexFunc(pools, func(w *wanted) bool { return w.spec == spec })
		if at < 0 {
			at, pools = len(pools), append(pools, &wanted{template: template, spec: spec})
		}
		return pools[at]
	}
	for _, name := range names {
		template, err := a.usable(ctx, name)
		if err != nil {
			return nil, time.Time{}, err
		}
		if template == nil || template.Pool == nil || len(template.Stages) == 0 {
			continue
		}
		for _, inputs := range template.Pool.Inputs {
			w := poolOf(template, inputs)
			w.size, w.max = template.Pool.Size, template.Pool.Max
		}
	}
	windows, now, err := a.windows(ctx)
	for _, window := range windows {
		template, inputs, err := a.subjectOf(ctx, window)
		if err != nil {
			return nil, time.Time{}, err
		}
		if template != nil {
			w := poolOf(template, inputs)
			w.windows = append(w.windows, window)
		}
	}
	return pools, now, err
}

// subjectOf returns a window's template and bound inputs, or nil if a push has
// since made them unusable.
func (a *Admitter) subjectOf(ctx context.Context, w Window) (*templates.Template, json.RawMessage, error) {
	template, err := a.usable(ctx, w.Template)
	if template == nil || err != nil {
		return nil, nil, err
	}
	if inputs, refusal := template.Bind(w.Inputs); refusal == nil {
		return template, inputs, nil
	}
	return nil, nil, nil
}

// markSpares is for those who look on, and do not know how much of a window is
// used up: they take all of a pool with an open window to be held.
func (a *Admitter) markSpares(ctx context.Context, tenants []*tenant) error {
	windows, now, err := a.windows(ctx)
	if err != nil {
		return err
	}
	held := map[string]bool{}
	for _, w := range windows {
		if w.From.After(now) {
			break
		}
		template, inputs, err := a.subjectOf(ctx, w)
		if err != nil {
			return err
		}
		if template != nil {
			held[specOf(template, inputs).Pool()] = true
		}
	}
	for _, t := range tenants {
		t.spare = t.pool != "" && !held[t.pool]
	}
	return nil
}

// usable resolves a template, or returns nil if it would refuse a request.
func (a *Admitter) usable(ctx context.Context, ref string) (*templates.Template, error) {
	template, err := a.templates.Resolve(ctx, ref)
	if errors.Is(err, templates.ErrNotFound) || errors.Is(err, templates.ErrRetracted) || errors.As(err, new(*templates.Error)) {
		return nil, nil
	}
	return template, err
}

// Pool is a warm pool as an operator sees it.
type Pool struct {
	Template string         `json:"template"`
	Revision int            `json:"revision"`
	Inputs   map[string]any `json:"inputs" doc:"Sensitive values are masked"`
	// Size and Max are the template's, and 0 for a pool that only windows ask for.
	Size     int `json:"size"`
	Max      int `json:"max"`
	Ready    int `json:"ready"`
	Starting int `json:"starting"`
	Taken    int `json:"taken" doc:"How many members it has given out"`
}

// Pools lists the pools, and the windows that are open or still to come.
func (a *Admitter) Pools(ctx context.Context) ([]Pool, []Window, error) {
	all, _, err := a.wantedPools(ctx)
	if err != nil {
		return nil, nil, err
	}
	counted, err := a.takeCensus(ctx)
	if err != nil {
		return nil, nil, err
	}
	pools := make([]Pool, len(all))
	for i, w := range all {
		p := Pool{Template: w.spec.Template, Revision: w.spec.Revision, Size: w.size, Max: max(w.max, w.size), Taken: counted.observed.Taken[w.spec.Pool()]}
		if err := json.Unmarshal(w.template.MaskInputs(w.spec.RawInputs()), &p.Inputs); err != nil {
			return nil, nil, err
		}
		for _, e := range counted.byID {
			switch {
			case e.Request != "" || e.State == queue.Stopping || e.Pins != w.spec.Pins || e.Inputs != w.spec.Inputs:
			case e.Warm:
				p.Ready++
			default:
				p.Starting++
			}
		}
		pools[i] = p
	}
	windows, _, err := a.windows(ctx)
	return pools, windows, err
}
