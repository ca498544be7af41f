// Package volume is the kind "volume": one of Nomad's dynamic host volumes, kept for an owner or a request.
//
// Redis has a record of each, which is only ever replaced as a whole, and only if it is still as it was
// read. A name is on record before Nomad hears of it, is sent to Nomad once, and is never used again
// after it has been given up. So any replica may delete a name that was given up, however late.
package volume

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/feasible"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/queue"
)

// Use is a stage of a request.
type Use struct{ Request, Owner, Template, Stage, Scope string }

// Volume is all that is on record of one owner's or request's volume.
type Volume struct {
	Family   string        `json:"family"`
	Scope    string        `json:"scope"`
	Owner    string        `json:"owner"`
	Template string        `json:"template"`
	Stage    string        `json:"stage"`
	Keep     time.Duration `json:"keep"`

	// Folder is zero while there is none, as after its removal.
	Folder Folder `json:"folder,omitzero"`
	// Tries counts the names that were sent to Nomad since one last became ready.
	Tries int `json:"tries,omitempty"`
	// Holds is keyed by request. While there are none, the folder is kept until Expires.
	Holds    map[string]hold `json:"holds,omitempty"`
	Expires  time.Time       `json:"expires,omitzero"`
	Remnants []remnant       `json:"remnants,omitempty"`

	// stored is the record as it was read, and now the time then, on Redis's clock.
	stored string
	now    time.Time
}

// Folder is one volume in Nomad.
type Folder struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Node      string    `json:"node"`
	NodeName  string    `json:"node_name"`
	Since     time.Time `json:"since"`
	// MadeFor is the request and epoch that asked for it.
	MadeFor string `json:"made_for,omitempty"`
	// ID is set once Nomad is known to have it, and Ready once a job may have used it.
	ID    string `json:"id,omitempty"`
	Path  string `json:"path,omitempty"`
	Ready bool   `json:"ready,omitempty"`
}

// hold is a request's claim on a volume, which lasts until the request ends. Its check is
// set for as long as it is not certain that Destroy will be called then.
type hold struct {
	Epoch int   `json:"epoch"`
	Check retry `json:"check,omitzero"`
}

// remnant is a folder that was given up, and is to be deleted.
type remnant struct {
	Folder
	Next retry `json:"next"`
	// Until is set if the call that makes it may still be under way. It is looked for until then.
	Until time.Time `json:"until,omitzero"`
	// Obstacle is why it could not be deleted the last time.
	Obstacle string `json:"obstacle,omitempty"`
}

// retry is something that is done less and less often.
type retry struct {
	At    time.Time `json:"at"`
	Count int       `json:"count,omitempty"`
}

func (r retry) putOff(now time.Time) retry {
	return retry{At: now.Add(min(2*time.Second<<min(r.Count, 16), time.Hour)), Count: r.Count + 1}
}

const (
	// firstCheck leaves a stage the time to be done, as a rule.
	firstCheck = 15 * time.Second
	// longestCall is how long a call to Nomad is taken to be able to linger, as in a frozen replica.
	longestCall = time.Hour
)

// hold records a request's claim. Each admission changes the record, so that nobody
// can drop the claim on the strength of how an earlier one ended.
func (v *Volume) hold(request string, epoch int) {
	h, held := v.Holds[request]
	if !held {
		h.Check.At = v.now.Add(firstCheck)
	}
	h.Epoch = epoch
	v.Holds[request], v.Expires = h, time.Time{}
}

// letGo drops the claim of a request that has ended. One that has failed may be retried.
func (v *Volume) letGo(r queue.Request) {
	if delete(v.Holds, r.ID); len(v.Holds) > 0 {
		return
	}
	if v.Expires = v.now; v.Scope == volumeref.Owner || r.State == queue.Failed || r.Outcome == queue.Failed {
		v.Expires = v.now.Add(v.Keep)
	}
}

// giveUp has the folder deleted, if there is one.
func (v *Volume) giveUp() {
	if v.Folder.Name != "" {
		v.discard(v.Folder)
	}
	v.Folder, v.Expires = Folder{}, time.Time{}
}

func (v *Volume) discard(f Folder) {
	r := remnant{Folder: f, Next: retry{At: v.now}}
	if f.ID == "" {
		r.Until = v.now.Add(longestCall)
	}
	v.Remnants = append(slices.DeleteFunc(v.Remnants, func(other remnant) bool { return other.Name == f.Name }), r)
}

func (v *Volume) remnant(name string) *remnant {
	if i := slices.IndexFunc(v.Remnants, func(r remnant) bool { return r.Name == name }); i >= 0 {
		return &v.Remnants[i]
	}
	return nil
}

func (v *Volume) newName() string { return v.Family + "-" + strings.ToLower(rand.Text()[:8]) }

func (v *Volume) isEmpty() bool { return v.Folder.Name == "" && len(v.Holds)+len(v.Remnants) == 0 }

// due is when the record next needs tending, or the zero time.
func (v *Volume) due() (first time.Time) {
	consider := func(at time.Time) {
		if !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	consider(v.Expires)
	for _, h := range v.Holds {
		consider(h.Check.At)
	}
	for _, r := range v.Remnants {
		consider(r.Next.At)
	}
	return first
}

// Obstacle says why no job can have the folder now, given its node or nil, and who can
// change that. It returns "" if there is no such reason.
func (f Folder) Obstacle(node *api.Node) string {
	if fault := f.fault(node); fault != "" {
		return f.advise(fault)
	}
	return ""
}

func (f Folder) fault(node *api.Node) string {
	switch {
	case node == nil:
		return "the node is no longer in the cluster"
	case feasible.Closed(node) != "":
		return "the " + feasible.Closed(node)
	case f.Ready && node.HostVolumes[f.Name] == nil:
		return notOffered
	}
	return ""
}

const notOffered = "the node does not offer it"

func (f Folder) advise(fault string) string {
	return fmt.Sprintf("its volume is on node %s, and %s; an operator can bring that back, "+
		"or give up the data with: usher volume remove --force %s", f.NodeName, fault, f.Name)
}
