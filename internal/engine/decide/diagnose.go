package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/stages"
)

// missing is the key of the ailment of a stage that lacks an instance.
const missing = "missing"

// ailment is how long an allocation has been in a condition other than healthy.
type ailment struct {
	Condition workload.Condition `json:"condition,omitempty"`
	Restarts  int                `json:"restarts,omitempty"`
	Since     moment             `json:"since"`
	// Waiting says that a stage it depends on is down, and Excused that one has
	// been meanwhile, which is then taken for the cause.
	Waiting bool `json:"waiting,omitempty"`
	Excused bool `json:"excused,omitempty"`
}

// circumstances is what bears on a diagnosis from outside the workload.
type circumstances struct {
	now moment
	// parentDown says that a stage which this one depends on does not serve.
	parentDown bool
	// afterOutage says that checks may be failing only because a server was away.
	afterOutage bool
	// backoff is the pause before one that has failed is replaced.
	backoff time.Duration
}

// diagnosis is what is wrong with a workload that has been healthy.
type diagnosis struct {
	// well means that nothing is.
	well   bool
	reason string
	// trouble is set for more than a hiccup. It is a fault unless someone asked for
	// it, or the job has a rule for it.
	trouble, fault *failure.Failure
	// repairs are the allocations that Nomad has given up on, or cannot know to be broken.
	repairs []repair
	// stalled means that an instance has been missing for long, with no word from Nomad.
	stalled bool
	// next is when the diagnosis may change by time alone, or zero.
	next moment
}

type repair struct {
	workload.Instance
	cause failure.Failure
	free  bool
}

// diagnose compares an observation with the last, and times what is not healthy.
func (r *Run) diagnose(seen workload.Observation, c circumstances) diagnosis {
	d := diagnosis{well: true, reason: seen.Reason}
	before := r.Ailments
	r.Ailments = nil
	for _, in := range seen.Instances {
		if in.Failure != nil {
			d.noteTrouble(in.Failure, !c.parentDown && !before[in.ID].Excused)
		}
		if in.Condition == workload.Healthy || in.Condition == workload.Unreported {
			continue
		}
		d.well = false
		r.diagnoseInstance(&d, in, r.keepAilment(in.ID, before, ailment{Condition: in.Condition, Restarts: in.Restarts, Since: c.now}, c), c)
	}
	if r.lostAllocation(seen) {
		d.noteTrouble(failure.New(failure.Unhealthy, "Nomad is moving an allocation, as it was asked to"), false)
	}
	if seen.State == stages.StageSubmitted {
		d.well = false
		a := r.keepAilment(missing, before, ailment{Since: c.now}, circumstances{})
		d.noteTrouble(cmp.Or(seen.Unplaced, failure.New(failure.Unhealthy, "%s", seen.Reason)), false)
		if seen.Unplaced != nil {
			d.reason = "waiting for an operator to add or free a node: " + seen.Unplaced.Detail
		} else if d.stalled = d.reached(a.Since+r.PlaceTimeout, c.now); d.stalled {
			delete(r.Ailments, missing)
		}
	}
	return d
}

func (r *Run) diagnoseInstance(d *diagnosis, in workload.Instance, a ailment, c circumstances) {
	var limit time.Duration
	cause := in.Failure
	switch in.Condition {
	case workload.Restarting:
		return // The job's restart block decides, and Nomad gives up when that is spent.
	case workload.Disconnected:
		d.noteTrouble(failure.New(failure.NodeLost, "%s", in.Reason), false)
		return // Its disconnect block decides.
	case workload.Lost:
		d.repairs = append(d.repairs, repair{Instance: in, cause: *cause, free: a.Excused})
		return
	case workload.Failed:
		limit = c.backoff
	case workload.Failing:
		limit, cause = in.Tolerance, failure.New(failure.Unhealthy, "%s", in.Reason)
	case workload.Starting:
		if limit = r.HealthTimeout; in.Pulling {
			limit = r.PullTimeout
		}
		cause = failure.New(failure.HealthTimeout, "not healthy again after %s%s", limit, aside(in.Reason))
	}
	if c.parentDown || c.afterOutage && in.Condition != workload.Failed || !d.reached(a.Since+limit, c.now) {
		return
	}
	d.noteTrouble(cause, !a.Excused)
	d.repairs = append(d.repairs, repair{Instance: in, cause: *cause, free: a.Excused})
}

// keepAilment goes on with an ailment that is as it was, and otherwise begins one.
// Its time begins anew for as long as a parent is down.
func (r *Run) keepAilment(key string, before map[string]ailment, now ailment, c circumstances) ailment {
	was, known := before[key]
	if known && was.Condition == now.Condition && was.Restarts == now.Restarts && !was.Waiting {
		now.Since = was.Since
	}
	if now.Excused, now.Waiting = was.Excused || c.parentDown, c.parentDown; now.Waiting {
		now.Since = 0
	}
	if r.Ailments == nil {
		r.Ailments = map[string]ailment{}
	}
	r.Ailments[key] = now
	return now
}

// lostAllocation reports whether one that the stage had is no longer among its instances.
func (r *Run) lostAllocation(seen workload.Observation) bool {
	return slices.ContainsFunc(r.Allocations, func(id string) bool { return !slices.Contains(seen.Allocations, id) })
}

func (d *diagnosis) noteTrouble(cause *failure.Failure, fault bool) {
	if fault && d.fault == nil {
		d.trouble, d.fault = cause, cause
	}
	d.trouble = cmp.Or(d.trouble, cause)
}

func (d *diagnosis) reached(deadline, now moment) bool {
	if deadline > now && (d.next == 0 || deadline < d.next) {
		d.next = deadline
	}
	return deadline <= now
}
