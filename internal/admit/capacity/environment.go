package capacity

import (
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/quota"
)

// Environment is what the cycle knows of an environment that has been admitted
// and is not yet gone.
type Environment struct {
	ID, Request, Owner, Template, Pins, Shape string

	Admitted time.Time
	Needs    Footprint
	// AwaitsVolume is set if it is building, and needs one that takes a single writer.
	AwaitsVolume bool
	// Finished lists the stages that will ask for nothing more.
	Finished []string
	// Building is set while Nomad may not yet hold all that it needs.
	Building bool
	Claimed  bool
	Stopping bool
	// Pending is the reason for which it is paused, if it is.
	Pending      string
	PendingSince time.Time
	// Ends is when its room should be free again; zero if there is no telling.
	Ends time.Time
	// Starting is set while it counts against max_starting, which it should until Ready, or else until it ends.
	Starting bool
	Ready    time.Time
	Timing   Timing

	// Line and Charge say what it counts as for its team. With no teams, only one that is Preemptible has a charge.
	Line     string
	Charge   quota.Charge
	Priority int
	// Preemptible lets it be displaced, after a warning of Grace, unless it is Shared with other requests.
	Preemptible, Shared bool
	Grace               time.Duration
	// DisplacedFor is the request that it must leave for, if any, by DisplacedAt.
	DisplacedFor string
	DisplacedAt  time.Time

	// Pool is set while it belongs to no request, and Warm once it can be taken.
	Pool string
	Warm bool
}

// IsUnplaced reports whether Nomad found no place for what was admitted.
func (e *Environment) IsUnplaced() bool {
	return !e.Stopping && (e.Pending == failure.NoRoom || e.Pending == failure.NoMatchingNode)
}
