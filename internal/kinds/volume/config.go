package volume

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/stages"
)

// Config is a stage's block.
type Config struct {
	Scope      string         `json:"scope"`
	Keep       string         `json:"keep"`
	Plugin     string         `json:"plugin"`
	Parameters map[string]any `json:"parameters"`
	Namespace  string         `json:"namespace"`
}

// ReadConfig fills in the defaults. It leaves what is wrong to the kind's schema.
func ReadConfig(text json.RawMessage) (c Config) {
	_ = exact.Unmarshal(text, &c)
	if c.Plugin = cmp.Or(c.Plugin, "mkdir"); c.Scope == volumeref.Owner {
		c.Keep = cmp.Or(c.Keep, "90d")
	} else {
		c.Scope, c.Keep = volumeref.Request, cmp.Or(c.Keep, "0s")
	}
	return c
}

func (c Config) keep() (time.Duration, *failure.Failure) {
	keep, err := duration.Parse(c.Keep)
	if err != nil {
		return 0, failure.New(failure.InvalidConfig, "keep: %v", err)
	}
	return keep, nil
}

func (c Config) parameters() map[string]string {
	texts := map[string]string{}
	for name, value := range c.Parameters {
		texts[name] = fmt.Sprint(value)
	}
	return texts
}

func (c Config) useBy(call stages.Call) Use {
	return Use{Request: call.Request.ID, Owner: call.Request.Owner, Template: call.Request.Template, Stage: call.Stage, Scope: c.Scope}
}

// StandIn gives a stage's outputs as a plan has them, with a reference in place of the name.
func StandIn(ref volumeref.Ref) map[string]any {
	return map[string]any{"name": ref.String(), "path": "/placeholder", "id": "placeholder", "node": "placeholder"}
}
