package decide

import (
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
)

// repairWindow is the time within which a template's repairs are counted.
const repairWindow = time.Hour

// spendRepair pays for the repair of one part of a stage, or else ends the request.
// One event may break several parts, so until the environment has recovered, a
// repair that is paid for covers one of every other part.
func (p *pass) spendRepair(s *Stage, part string, cause failure.Failure) bool {
	part = s.Name + "/" + part
	p.forgetOldRepairs()
	switch {
	case !p.template.Repair:
	case len(p.Covered) > 0 && !slices.Contains(p.Covered, part):
		p.Covered = append(p.Covered, part)
		return true
	case len(p.Repairs) >= p.template.RepairAttempts:
		spent := failure.New(failure.BudgetSpent, "gave up after %d repairs within an hour; the last failure was %s: %s", len(p.Repairs), cause.Reason, cause.Detail)
		cause.Reason, cause.Detail = spent.Reason, spent.Detail
	default:
		p.Repairs, p.Covered = append(p.Repairs, p.Clock), []string{part}
		return true
	}
	p.endUnrepaired(s, cause)
	return false
}

// endUnrepaired fails a claimed request, or has a pool replace its member.
func (p *pass) endUnrepaired(s *Stage, cause failure.Failure) {
	if !p.template.Repair && !p.inPool() {
		cause.Detail += "; the template sets repair = false"
	}
	cause.Class = failure.Permanent
	p.markFailed(s, cause)
	p.end(failure.Verdict{Failure: cause})
}

// repairedLately reports whether the environment has yet to recover from a repair of the stage.
func (r *Record) repairedLately(s *Stage) bool {
	return slices.ContainsFunc(r.Covered, func(part string) bool { return strings.HasPrefix(part, s.Name+"/") })
}

// repairBackoff is the pause before a stage's failed allocation is replaced.
func (r *Record) repairBackoff(s *Stage) time.Duration {
	if r.repairedLately(s) {
		return failure.Backoff(len(r.Repairs) - 1)
	}
	return 0
}

func (r *Record) forgetOldRepairs() {
	r.Repairs = slices.DeleteFunc(r.Repairs, func(at moment) bool { return r.Clock-at > repairWindow })
}
