package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestRequestsForASingleWriterVolumeTakeTurns(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{ACL: true, NoConsul: true, NewNomad: true})
	shipped := deployFile(t, "nomad-policy.hcl")
	u := startUnderPolicy(t, stack, shipped+pick(t, shipped, `(host_volume "\*" .*)`))
	for name, test := range map[string]func(*testing.T, *installation, string){
		"queue": backToBackRequestsTakeTurns, "foreign": aForeignWriterIsWaitedFor,
		"change": aChangeCannotTakeAHeldVolume, "pool": aPoolGivesUpItsVolume, "gap": aVolumeIsHeldBetweenAllocations,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := u.In(t)
			u.createVolume(name)
			test(t, u, name)
		})
	}
}

// createVolume makes a dynamic host volume, and waits until its node has it.
func (u *installation) createVolume(name string) {
	u.t.Helper()
	volume := &nomad.HostVolume{Name: name, PluginID: "mkdir"}
	for _, mode := range []nomad.HostVolumeAccessMode{nomad.HostVolumeAccessModeSingleNodeSingleWriter, nomad.HostVolumeAccessModeSingleNodeWriter} {
		volume.RequestedCapabilities = append(volume.RequestedCapabilities,
			&nomad.HostVolumeCapability{AccessMode: mode, AttachmentMode: nomad.HostVolumeAttachmentModeFilesystem})
	}
	created, _, err := u.Stack.Nomad().HostVolumes().Create(&nomad.HostVolumeCreateRequest{Volume: volume}, nil)
	if err != nil {
		u.t.Fatal(err)
	}
	teststack.Eventually(u.t, "the volume is ready", func() bool {
		volume, _, err := u.Stack.Nomad().HostVolumes().Get(created.Volume.ID, nil)
		return err == nil && volume.State == nomad.HostVolumeStateReady
	})
}

// soleWriter is a service that wants a host volume to itself.
func soleWriter(volume string, args ...string) taskJob {
	job := sized("main", 32, args...)
	job.Group = fmt.Sprintf("volume \"v\" {\ntype = \"host\"\nsource = %q\naccess_mode = \"single-node-single-writer\"\n}", volume)
	return job
}

func (u *installation) awaitVolume(id, volume string) {
	u.t.Helper()
	u.awaitHeldUp(id, fmt.Sprintf("needs volume %q", volume))
}

// wantStartedOnce checks that Nomad placed a request's job as soon as it had it.
func (u *installation) wantStartedOnce(id string) {
	u.t.Helper()
	r := u.Await(id, "claimed")
	evaluations, _, err := u.Stack.Nomad().Jobs().Evaluations(r.NomadJobs[0], nil)
	if err != nil || r.Epoch != 1 {
		u.t.Fatalf("%v: %s", err, r)
	}
	for _, evaluation := range evaluations {
		if len(evaluation.FailedTGAllocs) > 0 {
			u.t.Errorf("request %s was sent to Nomad before it could be placed", id)
		}
	}
}

func backToBackRequestsTakeTurns(t *testing.T, u *installation, volume string) {
	// The volume is wanted only by the second stage, so for a while nothing in Nomad holds it.
	gate := filepath.Join(t.TempDir(), "gate")
	u.pushInTwoStages(volume, sized("first", 32, "-gate", gate), soleWriter(volume))
	u.Call(http.MethodPost, "/queue/pause", object{"template": volume}).OK()
	first, second := u.Submit(volume, nil).ID, u.Submit(volume, nil).ID
	u.Call(http.MethodPost, "/queue/resume", object{"template": volume}).OK()
	u.awaitVolume(second, volume)
	openGate(t, gate)
	u.wantStartedOnce(first)
	u.awaitVolume(second, volume)
	if fit := u.room(volume).Fit; fit.Now != 0 || fit.Empty != 1 {
		t.Errorf("%+v fit, want none now and one in an empty cluster", fit)
	}
	u.Release(first)
	u.wantStartedOnce(second)
}

func aForeignWriterIsWaitedFor(t *testing.T, u *installation, volume string) {
	other := soleWriter(volume)
	other.Name, other.Group = "other", strings.Replace(other.Group, `access_mode = "single-node-single-writer"`, "", 1)
	u.runOtherWork(other)
	u.PushJob(volume, soleWriter(volume))
	id := u.Submit(volume, nil).ID
	u.awaitVolume(id, volume)
	u.awaitHeldUp(id, "work that Usher did not start has to end first")
	if _, _, err := u.Stack.Nomad().Jobs().Deregister(other.Name, false, nil); err != nil {
		t.Fatal(err)
	}
	u.wantStartedOnce(id)
}

func aChangeCannotTakeAHeldVolume(t *testing.T, u *installation, volume string) {
	u.createVolume("spare")
	job := soleWriter("${var.volume}")
	job.Vars = []string{"volume", "word"}
	u.Push(volume, map[string]string{"main.nomad.hcl": strings.Replace(job.HCL(), `default = ""`, `default = "spare"`, 1)})
	u.Await(u.Submit(volume, nil).ID, "claimed")
	holder := u.Await(u.Submit(volume, object{"volume": volume}).ID, "claimed").ID

	refusal := u.Call(http.MethodPatch, "/job/"+holder+"?dry_run=true", object{"inputs": object{"volume": "spare"}})
	wantMention(t, refusal.Body, "no_room", `needs volume \"spare\"`)
	changed := u.Call(http.MethodPatch, "/job/"+holder+"?wait=90s", object{"inputs": object{"word": "anew"}}).OK().Request()
	wantTaskEnv(t, loneURL(t, changed), map[string]string{"word": "anew"})
}

func aPoolGivesUpItsVolume(t *testing.T, u *installation, volume string) {
	u.PushJob(volume, soleWriter(volume), "pool { size = 2 }")
	u.awaitPool(1, 1)
	u.PushJob("rival", soleWriter(volume))
	rival := u.Submit("rival", nil).ID
	u.wantStartedOnce(rival)
	u.awaitPool(1, 0)
	id := u.Submit(volume, nil).ID
	u.awaitVolume(id, volume)
	u.Release(rival)
	u.wantStartedOnce(id)
}

func aVolumeIsHeldBetweenAllocations(t *testing.T, u *installation, volume string) {
	job := soleWriter(volume)
	job.Group += "\nrestart {\nattempts = 0\nmode = \"fail\"\n}\nreschedule {\ndelay = \"5s\"\ndelay_function = \"constant\"\nunlimited = true\n}"
	u.PushJob(volume, job)
	holder := u.Await(u.Submit(volume, nil).ID, "claimed")
	next := u.Submit(volume, nil).ID
	u.awaitVolume(next, volume)

	teststack.Eventually(t, "Nomad has noted that the task runs", func() bool {
		return u.Allocations(holder)[0].ClientStatus == nomad.AllocClientStatusRunning
	})
	before := u.Allocations(holder)[0].ID
	if err := u.Stack.Nomad().Allocations().Signal(&nomad.Allocation{ID: before}, nil, "main", "SIGKILL"); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "the holder has a new allocation", func() bool {
		if r := u.Get(next); r.State != "waiting" {
			t.Fatalf("the next request took the volume: %s", r)
		}
		now := u.Allocations(u.Get(holder.ID))
		return len(now) == 1 && now[0].ID != before
	})
	u.awaitVolume(next, volume)
}
