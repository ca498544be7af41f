package queue

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// setClock is a hook that gives every script a time of the test's choosing.
type setClock struct{ now time.Time }

func (*setClock) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*setClock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (c *setClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" || cmd.Name() == "eval" {
			const first = 5 // after the command, the script, the number of keys and the two keys
			var arg map[string]any
			if err := json.Unmarshal(cmd.Args()[first].([]byte), &arg); err != nil {
				return err
			}
			arg["now"] = c.now.UnixMilli()
			cmd.Args()[first] = []byte(encodeJSON(arg))
		}
		return next(ctx, cmd)
	}
}

func TestServiceClockRunsWhileSomeoneCanDoTheWork(t *testing.T) {
	well, cutOff := tickArgs{Replica: true}, tickArgs{Replica: true, Outage: true}
	bystander, working := tickArgs{Bystander: true}, tickArgs{}
	for name, c := range map[string]struct {
		before, during []tickArgs
		runs           bool
	}{
		"a replica that is well":                 {nil, []tickArgs{well}, true},
		"one that is cut off":                    {[]tickArgs{well}, []tickArgs{cutOff}, false},
		"one that has always been cut off":       {nil, []tickArgs{cutOff}, false},
		"one of each":                            {nil, []tickArgs{cutOff, well, cutOff}, true},
		"a bystander once the replicas are down": {[]tickArgs{well}, []tickArgs{bystander}, false},
		"a bystander and a cut-off replica":      {nil, []tickArgs{cutOff, bystander}, false},
		"a bystander and a well replica":         {nil, []tickArgs{bystander, well}, true},
		"a program that never had a replica":     {nil, []tickArgs{bystander}, true},
		"a program that does the work itself":    {[]tickArgs{well}, []tickArgs{working}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f, clock := newFixture(t), &setClock{time.Now()}
			f.redis.AddHook(clock)
			pass := func(seconds int, callers ...tickArgs) {
				for range seconds {
					for _, caller := range callers {
						f.ok(second(f.tick(f.ctx, caller)))
						clock.now = clock.now.Add(time.Second / time.Duration(len(callers)))
					}
				}
			}
			pass(1, c.before...)
			idle, lease := f.start(Submission{})
			f.commit(lease, Progress{State: Claimed, Idle: 10 * time.Second})
			brief, lease := f.start(Submission{TTL: 10 * time.Second})
			f.commit(lease, Progress{State: Claimed})
			waiting := f.submit(Submission{MaxWait: 10 * time.Second}).ID
			states := func() []string { return []string{f.get(brief).State, f.get(idle).State, f.get(waiting).State} }

			pass(12, c.during...)
			if !c.runs {
				pass(8, well)
				f.equal(states(), []string{Stopping, Claimed, Waiting})
				pass(4, well)
			}
			f.equal(states(), []string{Stopping, Stopping, Failed})
		})
	}
}

func TestProgramIsABystanderUnlessItRunsWorkersOrAdmission(t *testing.T) {
	f := newFixture(t)
	for _, duty := range []func(context.Context){
		func(ctx context.Context) { f.RunWorkers(ctx, nil) },
		func(ctx context.Context) { f.LeadAdmission(ctx, nil) },
	} {
		f.equal(f.describeCaller(nil), tickArgs{Bystander: true})
		stop := f.background(duty)
		eventually(f, "the program does the list's work", func() bool { return f.describeCaller(nil) == tickArgs{} })
		stop()
	}
}
