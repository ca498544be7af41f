package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"
)

const prefix = "{sim}:"

// caller goes in the context of a call to Redis, to say on whose connection it is.
type caller struct {
	*replica
	// driven is set for the simulation's own steps, as opposed to a replica's renewal of its leases.
	driven bool
}

type callerKey struct{}

var errCutOff = errors.New("Redis is out of reach")

// network lies between everyone and Redis. It also tells each script the time.
type network struct{ world **world }

func (network) DialHook(next redis.DialHook) redis.DialHook { return next }

func (network) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (n network) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		from, _ := ctx.Value(callerKey{}).(caller)
		if from.replica != nil && from.noRedis.Load() {
			cmd.SetErr(errCutOff)
			return errCutOff
		}
		arguments := tellTime(cmd)
		err := next(ctx, cmd)
		if err != nil || !from.driven || arguments == nil {
			return err
		}
		w := *n.world
		if bytes.Contains(arguments, []byte(`"commit":`)) {
			w.checkFence()
		}
		if w.scripted = true; w.losesReply("Redis") {
			cmd.SetErr(io.ErrUnexpectedEOF)
			return io.ErrUnexpectedEOF
		}
		return nil
	}
}

// tellTime adds the simulation's time to the arguments of one of the queue's scripts, and returns those.
func tellTime(cmd redis.Cmder) []byte {
	const first = 5 // after the command, the script, the number of keys, and two keys
	args := cmd.Args()
	if cmd.Name() != "evalsha" && cmd.Name() != "eval" || len(args) <= first {
		return nil
	}
	object, _ := args[first].([]byte)
	if !bytes.HasPrefix(object, []byte("{")) {
		return nil
	}
	if bytes.HasPrefix(object, []byte(`{"role":`)) {
		// Redis would time a role on its own clock, on which one instant of the simulation can outlast a lease.
		object = bytes.Replace(object, fmt.Appendf(nil, `"ttl":%d,`, leaseTime.Milliseconds()), []byte(`"ttl":86400000,`), 1)
	}
	separator := map[bool]string{true: ","}[len(object) > len("{}")]
	args[first] = fmt.Appendf(nil, `{"now":%d%s%s`, time.Now().UnixMilli(), separator, object[1:])
	return object
}
