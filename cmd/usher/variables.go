package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const rivalNote = "rival"

// rivals says that two flags choose between ways to do one thing. When one is
// given, the other's variable is ignored.
func rivals(flags *pflag.FlagSet, a, b string) {
	_ = flags.SetAnnotation(a, rivalNote, []string{b}) // it fails only for an unknown flag
	_ = flags.SetAnnotation(b, rivalNote, []string{a})
}

// flagsFromEnvironment sets each flag that was not given from its variable.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	chosen := func(name string) bool {
		flag := flags.Lookup(name)
		return flags.Changed(name) && flag.Value.String() != flag.DefValue // --jwt-secret= turns that way down
	}
	var open []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed && !slices.ContainsFunc(flag.Annotations[rivalNote], chosen) {
			open = append(open, flag.Name)
		}
	})
	for _, name := range open {
		variable := "USHER_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if value := os.Getenv(variable); value != "" {
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return nil
}
