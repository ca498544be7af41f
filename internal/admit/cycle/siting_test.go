package cycle

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/jobs"
)

var home = volumeref.Ref{Scope: volumeref.Owner, Stage: "home"}

// atHome has a stage of each size, all of which mount the volume of the stage "home".
func atHome(memoryMB ...int) capacity.Footprint {
	needs := capacitytest.Staged(memoryMB...)
	for _, stage := range needs.Stages {
		stage.Groups[0].HostVolumes = map[string]bool{home.String(): true}
	}
	return needs
}

func (s *scene) wantSited(t *testing.T, stage, node string) {
	t.Helper()
	d := s.decide()
	if len(d.Admissions) != 1 {
		t.Fatalf("admitted %q; the first reason is %q", d.admitted(), s.Shapes[0].Note.Reason)
	}
	stored, _, err := capacity.DecodeNeeds(d.Admissions[0].Needs.Encode())
	if got := capacity.FootprintOf(nil, stored).NodeOf(stage); got != node || err != nil {
		t.Errorf("the volume of %s is to be on %q (error %v), want %s", stage, got, err, node)
	}
}

func TestANewVolumeGoesWhereAllThatMountItFit(t *testing.T) {
	s := newScene(500, 700, 500)
	s.waiting("r", atHome(300, 300))
	s.wantSited(t, "home", "n2")

	s.Foreign("n2", 200)
	s.wantWaiting(t, "needs 600 MB in all")
}

func TestANewVolumeGoesWhereAllThatMountItMayRun(t *testing.T) {
	s := newScene(1000, 500)
	needs := atHome(100, 100)
	needs.Stages[1].Groups[0].Constraints = []jobs.Constraint{{Attribute: "${node.unique.id}", Operator: "=", Value: "n2"}}
	s.waiting("r", needs)
	s.wantSited(t, "home", "n2")
}

func TestTwoNewVolumesMayGoToDifferentNodes(t *testing.T) {
	s := newScene(400, 700)
	needs := atHome(300, 600)
	needs.Stages[1].Groups[0].HostVolumes = map[string]bool{volumeref.Ref{Scope: volumeref.Request, Stage: "work"}.String(): true}
	s.waiting("r", needs)
	s.wantSited(t, "home", "n1")
	s.wantSited(t, "work", "n2")
}

func TestNewVolumesAreSpreadOverTheNodes(t *testing.T) {
	s := newScene(1000, 500)
	s.Cluster.Nodes[0].HostVolumes = map[string]*api.HostVolumeInfo{"of-a-sleeper": {ID: "0a1b"}}
	s.waiting("r", atHome(100))
	s.wantSited(t, "home", "n2")
}

func TestARequestWaitsForRoomOnItsVolumesNodeAndLetsOthersPass(t *testing.T) {
	s := newScene(500, 500)
	s.Claimed("holder", "n1", 400)
	s.waiting("pinned", atHome(300).Pin("home", "n1", ""))
	s.wantWaiting(t, `the largest free slot is 100 MB on the node of volume "home"`)
	s.waiting("other", atHome(300))
	s.wantAdmitted(t, "other")
}

func TestARequestWhoseVolumeIsOutOfReachWaitsWithoutEndAndHoldsNobodyUp(t *testing.T) {
	s := newScene(500)
	s.Strict = true
	s.waiting("stranded", atHome(300).Pin("home", "gone", "")).Size.Obstacle = "its node is down"
	s.wantWaiting(t, "its node is down")
	s.Clock = s.Clock.Add(1000 * time.Hour)
	s.waiting("other", atHome(300))
	if d := s.decide(); d.admitted() != "other" || len(d.Fail) > 0 {
		t.Errorf("admitted %q and failed %v", d.admitted(), d.Fail)
	}
}

func TestSingleWritersTakeTurnsAtAVolumeThatIsYetToBeMade(t *testing.T) {
	s := newScene(1000)
	needs := mounting(jobs.Volume{Type: "host", Source: home.String(), AccessMode: soleHost.AccessMode})
	s.Building("first", needs.Pin("home", "n1", volumeref.Prefix+"-aaaaaaaaaaaaaaaaaaaaaaaa"))
	s.waiting("second", needs.Pin("home", "n1", volumeref.Prefix+"-aaaaaaaaaaaaaaaaaaaaaaaa"))
	s.wantWaiting(t, "takes one writer at a time")
	s.waiting("another owner's", needs.Pin("home", "", volumeref.Prefix+"-bbbbbbbbbbbbbbbbbbbbbbbb"))
	s.wantAdmitted(t, "another owner's")
}
