package backstage

import (
	"context"
	"encoding/json"
	"time"
)

// TeamsOf returns the teams that a *queue.Queue keeps.
var TeamsOf func(queue any) Teams

// ShareOf takes a *queue.Request or a *queue.Environment.
var ShareOf func(of any) *Share

// GraceOf reports whether a *templates.Template is preemptible, and with how long a warning.
var GraceOf func(template any) (time.Duration, bool)

// IgnoresUse reports whether a *templates.Stage is a route that is written to count nothing as use.
var IgnoresUse func(stage any) bool

// Teams is stored with the waiting list, whose scripts give each request its team and keep the ledger.
type Teams interface {
	// Read also finds an owner's team, by the groups in ctx if it has any.
	Read(ctx context.Context, owner string) (TeamReading, error)
	// RememberGroups stores the groups in ctx as an owner's, as a submission does.
	RememberGroups(ctx context.Context, owner string) error
	// Write replaces all teams, or with nil removes them. It fails with queue.ErrStale if the version is no longer was.
	Write(ctx context.Context, was string, all json.RawMessage, index map[string]string) error
	// ReadReport decodes the "history" or the "demand" of the admitter's last Report, if there is one.
	ReadReport(ctx context.Context, part string, into any) error
	// Usage takes the zero time for the beginning, and for now.
	Usage(ctx context.Context, from, to time.Time) (Usage, error)
}

// TeamReading is the teams at one version.
type TeamReading struct {
	Version string `reply:"version"`
	// Teams is a JSON object, by name.
	Teams string `reply:"teams"`
	Team  string `reply:"team"`
}

// Share is where a request, or its environment, stands among the teams.
type Share struct {
	// Line is empty while there are no teams.
	Line     string
	Priority int
	// Room is set, as JSON, while it waits for victims to leave.
	Room string
	// Shared says that other requests depend on it. It is only read with an environment.
	Shared bool
	// DisplacedFor is set while it is a victim. DisplacedAt is the end of its grace, and Preemption
	// says as JSON who gets its room. Those two stay once it has left.
	DisplacedFor, Preemption string
	DisplacedAt              time.Time
}

// Victim is an environment to preempt, with what its request is told.
type Victim struct {
	Environment string `json:"environment"`
	Request     string `json:"request"`
	Pins        string `json:"pins"`
	GraceMS     int64  `json:"grace"`
	Reason      string `json:"reason"`
	// Warned says that it is another request's victim already, and becomes this one's if that no longer needs it.
	Warned bool `json:"warned,omitempty"`
}

// Report is what the admitter publishes for every replica. What it leaves out stays as it is.
type Report struct {
	History string `json:"history,omitempty"`
	Demand  string `json:"demand,omitempty"`
	// CoreMHz is what the ledger counts a reserved core as.
	CoreMHz int `json:"core_mhz,omitempty"`
	// Paces is by line, as queue/lua/lib/turns.lua reads them.
	Paces map[string]string `json:"paces,omitzero"`
}

// Demand is so much of a resource, which waits only for room in a node pool.
type Demand struct {
	Pool string `json:"pool"`
	// Resource is "cpu", "memory", or "device" with a Type.
	Resource string `json:"resource"`
	Type     string `json:"type,omitempty"`
	Amount   int    `json:"amount"`
}

// Lane counts an owner's waiting requests of one shape.
type Lane struct {
	Shape string `reply:"shape"`
	Owner string `reply:"owner"`
	Count int    `reply:"count"`
}

// Usage is what was used between two times, which are those asked for, rounded outwards.
type Usage struct {
	From, To time.Time
	Accounts map[Account]*Used
}

// Account is who used something, and for what.
type Account struct{ Team, Template, Owner string }

// Used has amounts times milliseconds, a count of requests, and milliseconds waited.
type Used struct{ CPU, Memory, Devices, Requests, Waited float64 }

type groupsKey struct{}

// mostGroups is how many of a token's groups can put its owner in a team.
const mostGroups = 500

// WithGroups tells the queue the groups in the token of the owner that a call is about.
func WithGroups(ctx context.Context, groups []string) context.Context {
	text, _ := json.Marshal(append([]string{}, groups[:min(len(groups), mostGroups)]...)) // Any strings encode.
	return context.WithValue(ctx, groupsKey{}, string(text))
}

// GroupsOf returns what WithGroups was given, as JSON, or "".
func GroupsOf(ctx context.Context) string {
	groups, _ := ctx.Value(groupsKey{}).(string)
	return groups
}
