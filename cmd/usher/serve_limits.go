package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/server"
	"github.com/usherq/usher/internal/serving/gateway"
	"github.com/usherq/usher/internal/serving/limits"
)

func registerLimits(flags *pflag.FlagSet, o *server.Options) {
	flags.IntVar(&o.Limits.Calls, "caller-calls", limits.Defaults.Calls, "how many calls, streams included, one caller may have open on this replica; 0 is no limit")
	flags.Int64Var(&o.Limits.Bytes, "caller-bytes", limits.Defaults.Bytes, "the `bytes` that one caller's open calls may hold; 0 is no limit")
	flags.IntVar(&o.Limits.Turns, "caller-turns", limits.Defaults.Turns, "how many of one caller's calls work at once, while the rest wait; 0 is no limit")
	durationFlag(flags, &o.Limits.Stall, "stall-timeout", limits.Defaults.Stall, "how long a client of the API has to send a call, and may leave a reply unread; 0 is no limit")
	durationFlag(flags, &o.Gateway.Stall, "gateway-stall-timeout", gateway.DefaultStall, "how long a client of an HTTP route may hold back a body, or leave a reply unread; 0 is no limit")
	flags.IntVar(&o.Sizes.Outputs, "output-bytes", decide.DefaultSizes.Outputs, "the `bytes` that the outputs of one stage or template may have; 0 is no limit")
	flags.IntVar(&o.Sizes.Config, "config-bytes", decide.DefaultSizes.Config, "the `bytes` that one stage's evaluated config, or its job, may have; 0 is no limit")
}

func checkLimits(o *server.Options) error {
	for flag, negative := range map[string]bool{
		"caller-calls": o.Limits.Calls < 0, "caller-bytes": o.Limits.Bytes < 0, "caller-turns": o.Limits.Turns < 0,
		"stall-timeout": o.Limits.Stall < 0, "gateway-stall-timeout": o.Gateway.Stall < 0,
		"output-bytes": o.Sizes.Outputs < 0, "config-bytes": o.Sizes.Config < 0,
	} {
		if negative {
			return fmt.Errorf("--%s cannot be negative; 0 is no limit", flag)
		}
	}
	return nil
}
