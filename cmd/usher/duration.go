package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/base/duration"
)

// durationFlag is pflag's DurationVar, but takes whatever the API does, such as 7d.
func durationFlag(flags *pflag.FlagSet, into *time.Duration, name string, initial time.Duration, usage string) {
	*into = initial
	flags.Var((*durationValue)(into), name, usage)
}

type durationValue time.Duration

func (v *durationValue) Type() string { return "duration" }

// String gives zero as pflag must see it, to show no default.
func (v *durationValue) String() string {
	if *v == 0 {
		return "0"
	}
	return time.Duration(*v).String()
}

func (v *durationValue) Set(text string) error {
	d, err := duration.Parse(text)
	*v = durationValue(d)
	return err
}
