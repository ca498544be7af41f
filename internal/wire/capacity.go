package wire

import (
	"encoding/json"
	"time"
)

// Room is the answer to GET /queue/capacity.
type Room struct {
	Capacity
	Fit *Fit `json:"fit,omitempty" doc:"Given for a template. Counting stops at 10,000."`
}

// MostCounted is where counting how many of a template fit stops.
const MostCounted = 10_000

// Resources is an amount of CPU and memory.
type Resources struct {
	CPU      int `json:"cpu" doc:"MHz"`
	MemoryMB int `json:"memory_mb"`
}

// Capacity is the room on the nodes that take work.
type Capacity struct {
	Nodes int       `json:"nodes"`
	Total Resources `json:"total"`
	// Used includes the stages that admitted requests have yet to start.
	Used Resources `json:"used"`
	// Other is the part of Used that this installation did not start.
	Other Resources `json:"other"`
	// Holders divides the rest of Used.
	Holders Holders `json:"holders"`
}

// MostHolders is how many holders of each kind are named.
const MostHolders = 5

// Holders says who has the room that this installation uses. Each list begins with the largest.
type Holders struct {
	Owners []Holder `json:"owners,omitempty" doc:"What requests hold, by owner."`
	Teams  []Holder `json:"teams,omitempty" doc:"The same by team, while teams are defined. A team's row leaves out the teams below it."`
	Pools  []Holder `json:"pools,omitempty" doc:"What the members of warm pools hold, by template."`
}

// Holder is what some environments hold, or have been promised.
type Holder struct {
	Name         string `json:"name,omitempty" doc:"After the five largest, a row with no name sums up the rest."`
	Environments int    `json:"environments"`
	Resources
}

// Fit says how many environments of a template the cluster has room for.
type Fit struct {
	// Now counts the room of warm pools as free, unless a window holds it.
	Now int `json:"now"`
	// Empty is how many would fit if nothing else ran.
	Empty int `json:"empty"`
	// Reason says why Now is 0.
	Reason string `json:"reason,omitempty"`
}

// Pools is every warm pool, and the windows that are open or still to come.
type Pools struct {
	Total   int      `json:"total"`
	Items   []Pool   `json:"items"`
	Windows []Window `json:"windows"`
}

// Pool is a warm pool as an operator sees it.
type Pool struct {
	Template string         `json:"template"`
	Revision int            `json:"revision"`
	Inputs   map[string]any `json:"inputs" doc:"Sensitive values are masked"`
	// Size and Max are the template's, and 0 for a pool that only windows ask for.
	Size     int     `json:"size"`
	Max      int     `json:"max"`
	Ready    int     `json:"ready"`
	Starting int     `json:"starting"`
	Taken    int     `json:"taken" doc:"How many members it has given out"`
	Member   string  `json:"member,omitempty" doc:"The environment of one member that is ready"`
	Stages   *Warmth `json:"stages,omitempty" doc:"How far that member has got"`
}

// Warmth is the stages of a pool's member that is ready.
type Warmth struct {
	Running  []string `json:"running" doc:"Those whose jobs run"`
	Done     []string `json:"done" doc:"Batches that have finished, and stages with no job"`
	Deferred []string `json:"deferred" doc:"Those that wait for an owner"`
}

// Window sizes a pool for a span of time. Its members come before the waiting
// list and give their room to nobody, until Size of them have been taken.
type Window struct {
	ID string `json:"id"`
	// Template is a name, with a revision or a tag if need be.
	Template string                     `json:"template"`
	Inputs   map[string]json.RawMessage `json:"inputs,omitempty"`
	Size     int                        `json:"size"`
	From     time.Time                  `json:"from"`
	Until    time.Time                  `json:"until"`
	Team     string                     `json:"team,omitempty"`
}

// NewWindow is the body of POST /pools/windows.
type NewWindow struct {
	Template string                     `json:"template" minLength:"1" maxLength:"300" doc:"name, name:revision or name:tag."`
	Inputs   map[string]json.RawMessage `json:"inputs,omitempty"`
	Size     int                        `json:"size" minimum:"1" maximum:"10000"`
	From     time.Time                  `json:"from,omitzero" doc:"When the pool starts to fill. By default, now."`
	Until    time.Time                  `json:"until"`
	Team     string                     `json:"team,omitempty" maxLength:"63" doc:"The team whose quota its members count against. By default, the caller's."`
}

// AddedWindow is the answer to POST /pools/windows.
type AddedWindow struct {
	Window
	Warnings []string `json:"warnings,omitempty" doc:"Why the pool may not reach its size."`
}
