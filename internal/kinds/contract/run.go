// Package contract checks a module against the contract, as its author would
// before registering it. It makes one real resource and removes it again.
package contract

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/usherq/usher/internal/kinds/remote"
	"github.com/usherq/usher/stages"
)

const defaultPatience = 2 * time.Minute

// Options configures Run.
type Options struct {
	URL    string
	Secret string
	// Config is what the resource is made with, and Changed what it is then
	// updated to. They default to the first two "examples" in the schema.
	Config, Changed json.RawMessage
	// Patience bounds each check. The default is two minutes.
	Patience time.Duration
}

// Result is the outcome of one check.
type Result struct {
	Check string `json:"check"`
	// Status is "ok", "failed" or "skipped".
	Status string `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// The statuses of a Result.
const (
	OK      = "ok"
	Failed  = "failed"
	Skipped = "skipped"
)

// skip is the error of a check that does not apply.
type skip string

func (s skip) Error() string { return string(s) }

// trial is one run of the checks, which build on each other.
type trial struct {
	options     Options
	module      *remote.Module
	description stages.Description
	call        stages.Call
	plan        stages.Plan
	// made is the first answer of Apply that was kept, or nil if there is none.
	made *stages.Result
}

// Run makes every check in turn and reports each as it ends. An error means
// that the options are wrong.
func Run(ctx context.Context, options Options, report func(Result)) error {
	module, err := remote.New(remote.Options{
		URL: options.URL, Secret: options.Secret,
		// A new key for each call stands for any number of rotations.
		KeyID: func(context.Context) (string, error) { return newID(), nil },
	})
	if err != nil {
		return err
	}
	defer module.Close()
	if options.Patience <= 0 {
		options.Patience = defaultPatience
	}
	t := &trial{options: options, module: module, call: stages.Call{
		Request:     stages.Request{ID: newID(), Owner: "module-test", Template: "module-test", Revision: 1},
		Environment: newID(), Stage: "trial", Epoch: 1,
	}}
	for _, check := range t.checks() {
		result := check.result(ctx, options.Patience)
		report(result)
		if check.essential && result.Status == Failed {
			break
		}
	}
	return nil
}

type check struct {
	name string
	run  func(context.Context) error
	// essential ends the run on failure. No such check follows a call that
	// makes something, so Destroy is always reached.
	essential bool
}

func (t *trial) checks() []check {
	return []check{
		{"describes itself", t.describe, true},
		{"has a config to try", t.chooseConfig, true},
		{"refuses calls that Usher did not sign", t.refuseForgeries, false},
		{"ignores fields that it does not know", t.ignoreNewFields, false},
		{"plans before admission", t.planEarly, false},
		{"destroys what was never made", t.destroy, false},
		{"applies, also after a lost answer", t.create, false},
		{"gives the outputs that it declares", t.onceMade(t.checkOutputs), false},
		{"declares its workload in its plan", t.onceMade(t.checkWorkload), false},
		{"applies again with the same result", t.onceMade(t.applyAgain), false},
		{"reads no drift", t.onceMade(t.read), false},
		{"hears events, known or not", t.onceMade(t.notify), false},
		{"updates", t.onceMade(t.update), false},
		{"destroys", t.destroy, false},
		{"destroys again", t.destroy, false},
	}
}

func (c check) result(ctx context.Context, patience time.Duration) Result {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.run(ctx)
	if err == nil {
		return Result{Check: c.name, Status: OK}
	}
	if _, skipped := errors.AsType[skip](err); skipped {
		return Result{Check: c.name, Status: Skipped, Detail: err.Error()}
	}
	return Result{Check: c.name, Status: Failed, Detail: err.Error()}
}

func (t *trial) onceMade(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if t.made == nil {
			return skip("nothing was made")
		}
		return run(ctx)
	}
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }
