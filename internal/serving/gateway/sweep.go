package gateway

import (
	"context"
	"strings"
	"time"
)

const (
	sweepEvery = time.Minute
	// sweptAtRest is how many routes a sweep looks at beside those that have just been written.
	sweptAtRest = 4
)

// sweeper knows which stages' routes are next to be looked at.
type sweeper struct {
	written set[string]
	// page and cursor go round all the stages, for what a replica left as it died.
	page   []string
	cursor uint64
}

// sweep removes routes whose environment is gone. A replica that lost its lease
// can make one after its successor has cleaned up.
func (g *Gateway) sweep(ctx context.Context) (err error) {
	s := &g.sweeper
	if g.options.Exists == nil {
		return nil
	}
	if len(s.page) == 0 {
		if s.page, s.cursor, err = g.store.stages(ctx, s.cursor); err != nil {
			return err
		}
	}
	for n := min(len(s.page), sweptAtRest); n > 0; n-- {
		s.written.add(s.page[0])
		s.page = s.page[1:]
	}
	for stage := range s.written.take() {
		if err == nil {
			err = g.sweepStage(ctx, stage)
		}
		if err != nil {
			s.written.add(stage)
		}
	}
	return err
}

func (g *Gateway) sweepStage(ctx context.Context, stage string) error {
	environment, _, _ := strings.Cut(stage, "/")
	exists, err := g.options.Exists(ctx, environment)
	if err != nil || exists {
		return err
	}
	return g.remove(ctx, stage, nil)
}
