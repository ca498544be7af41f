package main

import (
	"errors"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/base/duration"
)

// selectionFlags picks requests, or their events.
type selectionFlags struct {
	owner, template string
	labels          []string
}

func (f *selectionFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.owner, "owner", "", "only this `owner`'s")
	flags.StringVar(&f.template, "template", "", "only those of this `template`, as name or name:revision")
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "only those with this label, as `name=value`; may be repeated")
}

// searchFlags adds a span of time: when a request was made, or an event happened.
type searchFlags struct {
	selectionFlags
	since, until pastTime
}

func (f *searchFlags) addTo(command *cobra.Command) {
	f.selectionFlags.addTo(command)
	command.Flags().Var(&f.since, "since", "only those from this `time` on: 2h for two hours ago, 2030-01-31, \"2030-01-31 09:00\" or RFC 3339")
	command.Flags().Var(&f.until, "until", "only those from before this `time`, which may be now")
}

func (f *searchFlags) query() url.Values {
	query := url.Values{"owner": {f.owner}, "template": {f.template}, "label": f.labels}
	for name, moment := range map[string]time.Time{"since": f.since.time(), "until": f.until.time()} {
		if !moment.IsZero() {
			query.Set(name, moment.Format(time.RFC3339Nano))
		}
	}
	return query
}

// pastTime is a flag's text. It is read anew at each use, so that --watch moves a span along.
type pastTime string

func (p *pastTime) Type() string   { return "time" }
func (p *pastTime) String() string { return string(*p) }

func (p *pastTime) Set(text string) error {
	if *p = pastTime(text); text != "" && p.time().IsZero() {
		return errors.New(`expected how long ago, such as 2h or 7d, or a time such as 2030-01-31, "2030-01-31 09:00" or 2030-01-31T09:00:00Z`)
	}
	return nil
}

// time takes a time without a zone as local. It is zero if the flag was not given.
func (p *pastTime) time() time.Time {
	text := string(*p)
	if text == "now" {
		return time.Now()
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment
		}
	}
	// A bare number could be a year, a date or a count of seconds since 1970, so it needs a unit here.
	if ago, err := duration.Parse(text); err == nil && text != "" && text[len(text)-1] > '9' {
		return time.Now().Add(-ago)
	}
	return time.Time{}
}
