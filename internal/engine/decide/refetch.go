package decide

import (
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
)

// mostRefetches bounds how often a stage is sent again for want of its files.
const mostRefetches = 5

// refetch deals with a stage whose node could not fetch its files from Usher, as when the replica that it
// was told of has died. It has the stage sent again, with this replica's address, and reports true, unless
// that would run a task a second time.
func (p *pass) refetch(s *Stage, seen *workload.Observation) bool {
	if seen.Failure == nil || seen.Failure.Reason != failure.DriverError || !strings.Contains(seen.Failure.Detail, kept.Route) {
		return false
	}
	f := *seen.Failure
	f.Reason, f.Stage, f.Detail = kept.FilesLost, s.Name, p.quote("its node could not fetch the files that it is given; the store must still have them, "+
		"and the node must reach Usher at "+s.Run.Address+": "+f.Detail)
	seen.Failure = &f
	mayHaveRun := s.Batch() && (len(seen.ExitCodes) > 0 || !p.Ledger.Single(s.Name))
	if s.Run.Refetches >= mostRefetches || mayHaveRun || s.Previous != "" && !s.Batch() {
		return false
	}
	p.markFailed(s, f)
	p.tryAgain(s, s.Run.Refetches)
	s.Run.Refetches++
	s.Run.Address = p.in.Address
	return true
}
