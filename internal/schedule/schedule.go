// Package schedule keeps schedules, and makes a request for each of their times.
// Package timetable decides; the API checks and submits.
package schedule

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // An image may have no zones of its own.

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/schedule/timetable"
)

// Key names a schedule. That of a template's periodic block has the template's name and no owner.
type Key struct{ Owner, Name string }

// Periodic reports whether the schedule is a template's own.
func (k Key) Periodic() bool { return k.Owner == "" }

// Timing is when a schedule makes its requests.
type Timing struct {
	Crons   []string          `json:"crons"`
	Zone    string            `json:"zone"`
	Overlap timetable.Overlap `json:"overlap"`
	Missed  timetable.Missed  `json:"missed"`
}

// ErrZone is wrapped by the error for a time zone, and ErrLocalZone by that for Nomad's "Local".
var (
	ErrZone      = errors.New("use a name such as Europe/Berlin or UTC")
	ErrLocalZone = fmt.Errorf(`the time zone "Local" may differ between replicas; %w`, ErrZone)
)

// Rules parses the timing.
func (t Timing) Rules() (timetable.Rules, error) {
	if t.Zone == "Local" {
		return timetable.Rules{}, ErrLocalZone
	}
	zone, err := time.LoadLocation(t.Zone)
	if err != nil {
		return timetable.Rules{}, fmt.Errorf("there is no time zone %.70q; %w", t.Zone, ErrZone)
	}
	times, err := timetable.Parse(t.Crons, zone)
	return timetable.Rules{Times: times, Overlap: t.Overlap, Missed: t.Missed}, err
}

// sameTimes reports whether two timings name their times in the same words.
func (t Timing) sameTimes(other Timing) bool {
	return slices.Equal(t.Crons, other.Crons) && t.Zone == other.Zone
}

// Ask is the request that a schedule makes.
type Ask struct {
	// Body is that of each POST /job, and By is whose call it counts as. A list leaves Body out.
	Body     json.RawMessage `json:"-"`
	By       auth.Principal  `json:"by"`
	Template string          `json:"template"`
	// TimeInput names the input that is given each request's time, and Sensitive those not to show.
	TimeInput string   `json:"time_input,omitempty"`
	Sensitive []string `json:"sensitive,omitempty"`
}

// Schedule is what is to be asked for and when, and how far that has come.
type Schedule struct {
	Key `json:"-"`
	Timing
	Ask
	On bool `json:"on"`
	// Disabled says that the periodic block has enabled = false.
	Disabled bool `json:"disabled,omitempty"`

	// Cursor is the time up to which all has been dealt with, and Next the first time after it.
	Cursor time.Time `json:"cursor,omitzero"`
	Next   time.Time `json:"next,omitzero"`

	// Request is the last that it made, for the time RequestFor.
	Request      string    `json:"-"`
	RequestState string    `json:"-"`
	RequestFor   time.Time `json:"request_for,omitzero"`
	// Error is why the request for the time ErrorFor could not be made.
	Error    string    `json:"error,omitempty"`
	ErrorFor time.Time `json:"error_for,omitzero"`
	Skipped  string    `json:"skipped,omitempty"`

	// BodyID changes whenever Body does. Unlike a digest, it tells nothing of a sensitive input.
	BodyID string `json:"body_id,omitempty"`

	version string
}

// Edition changes with what the schedule asks for and when, but not as it runs or is turned off.
func (s *Schedule) Edition() string {
	definition, _ := json.Marshal([]any{s.Timing, s.Template, s.TimeInput, s.BodyID}) // no field can fail
	return fmt.Sprintf("%.8x", sha256.Sum256(definition))
}
