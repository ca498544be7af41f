package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/duration"
)

// unit is how a setting is written. Redis holds each as a whole number.
type unit int

const (
	number   unit = iota // 0 is no limit
	weight               // 1 to 1000
	timespan             // in milliseconds
	toggle               // 0 or 1
)

type definition struct {
	unit    unit
	initial int64
	per     string
	help    string
}

var definitions = map[string]definition{
	"max_starting":      {number, 100, "", "How many requests may be starting at once"},
	"max_waiting":       {number, 2_000_000, "", "The length of the waiting list"},
	"owner_live":        {number, 0, "owner", "How many admitted requests an owner may have"},
	"owner_waiting":     {number, 0, "owner", "How many waiting requests an owner may have"},
	"owner_mb":          {number, 4096, "owner", "How many megabytes an owner's requests, ended ones included, may take in Redis"},
	"owner_schedules":   {number, 25, "owner", "How many schedules an owner may have"},
	"owner_weight":      {weight, 1, "owner", "An owner's share of the turns at one priority"},
	"template_live":     {number, 0, "template", "How many admitted requests a template may have"},
	"template_waiting":  {number, 0, "template", "How many waiting requests a template may have"},
	"signal_rate":       {number, 200, "template", "How many flags and rounds an environment may send in a second"},
	"paused":            {toggle, 0, "template", "Admit nothing"},
	"strict":            {toggle, 0, "", "Let no request pass one that does not fit"},
	"pass_for":          {timespan, (2 * time.Minute).Milliseconds(), "", "How long a request that does not fit may be passed before room is kept for it"},
	"unplaceable_after": {timespan, (10 * time.Minute).Milliseconds(), "", "How long a request that no node could hold waits before it fails"},
	"half_life":         {timespan, time.Hour.Milliseconds(), "", "How soon a team's past usage counts half as much for its turn"},
	"order_by_usage":    {toggle, 0, "", "Order the owners within a team by usage too"},
	"keep_ended":        {timespan, (24 * time.Hour).Milliseconds(), "", "How long a request and its events are kept after it ends"},
}

func luaDefaults() string {
	var b strings.Builder
	b.WriteString("local defaults = {")
	for _, name := range slices.Sorted(maps.Keys(definitions)) {
		fmt.Fprintf(&b, "%s = %d,", name, definitions[name].initial)
	}
	return b.String() + "}\n"
}

// Settings holds the rules of the list. They live in Redis, so that every
// replica applies the same.
type Settings struct {
	stored map[string]int64 // by NAME or NAME:SUBJECT
}

// Setting is one rule as an operator reads it.
type Setting struct {
	Name string `json:"name"`
	// Per is "owner" or "template" if each of those can have its own value.
	Per string `json:"per,omitempty"`
	// Subject is the owner or template, or empty for the value common to all.
	Subject string `json:"subject,omitempty"`
	Value   string `json:"value"`
	Default string `json:"default"`
	Help    string `json:"help"`
}

// Int returns a limit or a weight: the subject's own, or else the common one.
func (s Settings) Int(name, subject string) int {
	for _, field := range []string{name + ":" + subject, name} {
		if value, ok := s.stored[field]; ok {
			return int(value)
		}
	}
	return int(definitions[name].initial)
}

// Duration returns a setting that is a length of time.
func (s Settings) Duration(name string) time.Duration {
	return time.Duration(s.Int(name, "")) * time.Millisecond
}

// On reports whether a switch is on, for everyone or for the subject.
func (s Settings) On(name, subject string) bool {
	return s.Int(name, "") == 1 || s.Int(name, subject) == 1
}

// All lists each setting's common value, followed by its subjects' own.
func (s Settings) All() []Setting {
	fields := slices.Concat(slices.Collect(maps.Keys(definitions)), slices.Collect(maps.Keys(s.stored)))
	slices.Sort(fields)
	var all []Setting
	for _, field := range slices.Compact(fields) {
		name, subject, _ := strings.Cut(field, ":")
		if d, ok := definitions[name]; ok {
			all = append(all, Setting{Name: name, Per: d.per, Subject: subject, Help: d.help,
				Value: d.unit.format(int64(s.Int(name, subject))), Default: d.unit.format(d.initial)})
		}
	}
	return all
}

// decodeReply passes over any setting that only a newer release knows.
func (s *Settings) decodeReply(part any) error {
	s.stored = map[string]int64{}
	return decodeRecord(part, func(r *record) {
		for field := range r.fields {
			name, _, _ := strings.Cut(field, ":")
			if _, known := definitions[name]; known {
				s.stored[field] = r.int64(field)
			}
		}
	})
}

type setArgs struct {
	Field string `json:"field"`
	Value string `json:"value,omitempty"`
}

var (
	settingsScript = newScript[noArgs, Settings]("settings")
	setScript      = newScript[setArgs, done]("set")
)

// Settings reads the rules of the list.
func (q *Queue) Settings(ctx context.Context) (Settings, error) {
	return settingsScript.run(ctx, q, noArgs{})
}

// Set changes a setting, for one owner or template if subject is not empty. An
// empty value removes what was set.
func (q *Queue) Set(ctx context.Context, name, subject, value string) error {
	d, ok := definitions[name]
	if !ok {
		return refuse(ErrInvalid, "there is no setting %q; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(definitions)), ", "))
	}
	args := setArgs{Field: name}
	if subject != "" {
		if d.per == "" {
			return refuse(ErrInvalid, "%s is for the whole list, not for one owner or template", name)
		}
		args.Field = name + ":" + subject
	}
	if value != "" {
		n, want := d.unit.parse(value)
		if want != "" {
			return refuse(ErrInvalid, "%s takes %s, not %q", name, want, value)
		}
		args.Value = strconv.FormatInt(n, 10)
	}
	return setScript.do(ctx, q, args)
}

// parse returns the number to store, or else what it expected.
func (u unit) parse(text string) (n int64, want string) {
	switch u {
	case timespan:
		d, err := duration.ParseWithUnit(text)
		if err != nil || d < 0 {
			return 0, "a duration such as 90s, 2h or 7d"
		}
		return d.Milliseconds(), ""
	case toggle:
		on, err := strconv.ParseBool(text)
		if err != nil {
			return 0, "true or false"
		}
		if on {
			return 1, ""
		}
		return 0, ""
	case weight:
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || n < 1 || n > 1000 {
			return 0, "a whole number from 1 to 1000"
		}
		return n, ""
	default:
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || n < 0 {
			return 0, "a whole number, or 0 for no limit"
		}
		return n, ""
	}
}

func (u unit) format(n int64) string {
	switch u {
	case timespan:
		return (time.Duration(n) * time.Millisecond).String()
	case toggle:
		return strconv.FormatBool(n == 1)
	default:
		return strconv.FormatInt(n, 10)
	}
}
