package admit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// wantedPool is a pool that a template's latest revision or a window asks for.
type wantedPool struct {
	template  *templates.Template
	spec      queue.Spec
	size, max int
	// windows are open or still to come.
	windows []wire.Window
}

// wantedPools reads the templates and the windows, and Redis's time.
func (a *Admitter) wantedPools(ctx context.Context) ([]*wantedPool, time.Time, error) {
	names, err := a.templates.Names(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	var pools []*wantedPool
	poolOf := func(template *templates.Template, inputs json.RawMessage) *wantedPool {
		spec := specOf(template, inputs)
		at := slices.IndexFunc(pools, func(w *wantedPool) bool { return w.spec == spec })
		if at < 0 {
			at, pools = len(pools), append(pools, &wantedPool{template: template, spec: spec})
		}
		return pools[at]
	}
	for _, name := range names {
		template, err := a.resolveUsable(ctx, name)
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
		template, inputs, err := a.resolveWindow(ctx, window)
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

// resolveWindow returns a window's template and bound inputs, or nil if a push has
// since made them unusable.
func (a *Admitter) resolveWindow(ctx context.Context, w wire.Window) (*templates.Template, json.RawMessage, error) {
	template, err := a.resolveUsable(ctx, w.Template)
	if template == nil || err != nil {
		return nil, nil, err
	}
	if inputs, refusal := template.Bind(w.Inputs); refusal == nil {
		return template, inputs, nil
	}
	return nil, nil, nil
}

// markSpares marks the spare members for callers outside the cycle. They do not
// know how much of a window is used up, so no member of a pool with an open
// window counts as spare.
func (a *Admitter) markSpares(ctx context.Context, tenants []*capacity.Tenant) error {
	windows, now, err := a.windows(ctx)
	if err != nil {
		return err
	}
	heldFor := map[string]string{}
	for _, w := range windows {
		if w.From.After(now) {
			break
		}
		template, inputs, err := a.resolveWindow(ctx, w)
		if err != nil {
			return err
		}
		if template != nil {
			pool := specOf(template, inputs).Pool()
			heldFor[pool] = cmp.Or(heldFor[pool], lineOfWindow(w))
		}
	}
	for _, t := range tenants {
		t.HeldFor = heldFor[t.Pool]
		t.Spare = t.Pool != "" && t.HeldFor == ""
	}
	return nil
}

// resolveUsable resolves a template, or returns nil if it would refuse a request.
func (a *Admitter) resolveUsable(ctx context.Context, ref string) (*templates.Template, error) {
	template, err := a.templates.Resolve(ctx, ref)
	if errors.Is(err, templates.ErrNotFound) || errors.Is(err, templates.ErrRetracted) || errors.As(err, new(*templates.Error)) {
		return nil, nil
	}
	return template, err
}

// Pools lists the pools, and the windows that are open or still to come.
func (a *Admitter) Pools(ctx context.Context) ([]wire.Pool, []wire.Window, error) {
	all, now, err := a.wantedPools(ctx)
	if err != nil {
		return nil, nil, err
	}
	a.census.Lock()
	defer a.census.Unlock()
	if err := a.updateCensus(ctx, now); err != nil && !errors.Is(err, errNoCluster) {
		return nil, nil, err
	}
	pools := make([]wire.Pool, len(all))
	for i, w := range all {
		key := w.spec.Pool()
		p := wire.Pool{Template: w.spec.Template, Revision: w.spec.Revision, Size: w.size, Max: max(w.max, w.size), Taken: a.census.observed.Taken[key]}
		if err := json.Unmarshal(w.template.MaskInputs(w.spec.RawInputs()), &p.Inputs); err != nil {
			return nil, nil, err
		}
		for _, t := range a.census.Tenants {
			switch {
			case t.Pool != key || t.Stopping:
			case t.Warm:
				p.Ready, p.Member = p.Ready+1, max(p.Member, t.ID)
			default:
				p.Starting++
			}
		}
		pools[i] = p
	}
	windows, _, err := a.windows(ctx)
	return pools, windows, err
}
