package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// Only the fault "exit" means something to it, which has it start over and then fail. "Extra" makes it large.
const withVolume = `
template %q {}
stage "volume" "home" {
  scope = %q
  keep  = "30s"
}
stage "app" "migrate" {
  batch  = true
  volume = stage.home.name
}
stage "app" "web" {
  after    = [stage.migrate]
  volume   = contains(["", "exit"], input.fault) ? stage.home.name : input.fault
  fault    = input.fault == "exit" ? "exit" : ""
  uses     = "version ${input.version}"
  memory   = input.extra ? 400 : 50
  restarts = 0
}
on_failure "crash_loop" {
  class    = "requeue"
  attempts = 1
}
`

func (l *lab) pushVolumeTemplates() {
	for name, scope := range map[string]string{"home": "owner", "home2": "owner", "scratch": "request"} {
		l.push(name, fmt.Sprintf(withVolume, name, scope))
	}
}

func playWithVolumes(t *testing.T, scenario func(*world)) {
	t.Helper()
	withLab(t, func(l *lab) {
		l.pushVolumeTemplates()
		story, fault := l.run(1, func(w *world) {
			w.startReplica()
			scenario(w)
			w.clearAway()
			w.wantNoVolumeLeft()
		})
		if fault != "" {
			l.t.Fatalf("%s\n%s", fault, strings.Join(story, "\n"))
		}
	})
}

func (w *world) folderOf(r *request) *folder {
	return w.cluster.folders[fmt.Sprint(w.get(r).Stages["home"].Outputs["name"])]
}

func (w *world) removeVolume(f *folder, force bool) error {
	up := w.reachable()
	if up == nil {
		return errNoNomad
	}
	_, err := up.volumes.Remove(w.ctx, f.Name, "", force, func(string) bool { return true })
	w.say("%s is removed, with force %t: %v", f.Name, force, err)
	if err == nil && !force {
		for r := range f.users {
			w.want(f.givenUp || w.get(r).Ending(), "%s is removed by accident: %s uses it", f.Name, r.id)
		}
	}
	f.givenUp = f.givenUp || err == nil
	w.noteCall()
	return err
}

func (w *world) awaitReason(r *request, words string) {
	w.await(r.id+" to say: "+words, w.eachSecond(func() bool { return strings.Contains(w.get(r).Reason, words) }))
}

func (r *request) wasTold(words string) bool {
	return slices.ContainsFunc(r.events, func(e queue.Event) bool { return e.Type == queue.EventNotice && strings.Contains(e.Detail, words) })
}

// volumeStorm has a few owners use their volumes through a spell of faults.
func volumeStorm(w *world) {
	const length = 30 * time.Second
	for range 1 + w.random.IntN(3) {
		w.startReplica()
	}
	draw := func() inputs {
		return inputs{Version: 1 + w.random.IntN(2), Fault: pick(w, []string{"", "", "", "exit"})}
	}
	submit := func() {
		w.submit(pick(w, []string{"home", "home", "scratch"}), pick(w, []string{"a", "a", "b"}), draw())
	}
	call := func() {
		switch r, names := pick(w, w.requests), slices.Sorted(maps.Keys(w.cluster.folders)); w.random.IntN(5) {
		case 0, 1:
			w.release(r)
		case 2:
			w.change(r, draw(), pick(w, []string{"home", "web"}))
		case 3:
			if len(names) > 0 {
				_ = w.removeVolume(w.cluster.folders[pick(w, names)], w.random.IntN(2) == 0)
			}
		default:
			w.change(r, draw())
		}
	}
	submit()
	for _, part := range []struct {
		most int
		do   func()
	}{{5, submit}, {6, call}, {8, w.sleepOrWakeAtRandom}, {7, w.injectAtRandom}} {
		for range w.random.IntN(part.most) {
			w.after(w.aWhile(length), part.do)
		}
	}
	sudden := w.random.IntN(5)
	w.disturb = func() {
		if sudden > 0 && w.random.IntN(60) == 0 {
			sudden--
			pick(w, []func(){w.crashReplica, w.crashReplica, w.freezeReplica, w.injectAtRandom, call})()
		}
	}
	w.lossRate = pick(w, []float64{0, 0.05, 0.2})
	w.runFor(length)

	w.say("the faults stop")
	w.disturb, w.lossRate = func() {}, 0
	w.settle()
	for _, r := range w.requests {
		if r.state == queue.Asleep {
			must(0, w.wake(r))
		}
	}
	w.settle()
	w.clearAway()
	w.wantNoVolumeLeft()
}

// It runs a fifth of the seeds, since each waits for its volumes to expire.
func TestVolumeSeeds(t *testing.T) {
	withLab(t, func(l *lab) {
		l.pushVolumeTemplates()
		l.runSeeds("VolumeSeeds", max(*seeds/5, 1), volumeStorm)
	})
}

func TestASleeperWaitsForRoomOnItsVolumesNodeAndNobodyWaitsForIt(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		large := inputs{Extra: true}
		first, second := w.claim("scratch", large), w.claim("scratch", large)
		node := w.folderOf(first).NodeID
		w.nap(first)
		third := w.claim("scratch", large)
		w.nap(second)
		w.want(w.folderOf(third).NodeID == node, "the third is not in the first one's room")

		must(0, w.wake(first))
		w.awaitReason(first, `on the node of volume "home"`)
		w.rouse(second)
		w.want(first.state == queue.Waiting, "the first is %s", first.state)
		w.release(third)
		w.awaitState(first, queue.Claimed)
		w.want(w.runsOf("migrate") == 3, "the migrations have run %d times", w.runsOf("migrate"))
	})
}

func TestASleeperWhoseNodeIsGoneWaitsUntilItsVolumeIsGivenUp(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		r := w.claim("home", inputs{})
		old := w.folderOf(r)
		w.want(r.wasTold("a new, empty volume"), "it was not told that the volume is new")
		w.nap(r)
		w.cluster.cutOff(w.cluster.indexOf(old.NodeID))
		must(0, w.wake(r))
		w.awaitReason(r, "the node is down; an operator can bring that back, or give up the data with: usher volume remove --force "+old.Name)
		w.want(errors.Is(w.removeVolume(old, false), queue.ErrConflict), "it is removed without force")

		must(0, w.removeVolume(old, true))
		w.awaitState(r, queue.Claimed)
		w.want(w.folderOf(r).NodeID != old.NodeID && r.wasTold("its volume is gone") && w.runsOf("migrate") == 2, "it has %+v", w.folderOf(r))
		w.cluster.restore(w.cluster.indexOf(old.NodeID))
	})
}

func TestAVolumeThatIsInReachAgainIsNotRemovedAsUnavailable(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		r := w.claim("scratch", inputs{})
		w.nap(r)
		_, err := w.reachable().volumes.Remove(w.ctx, w.folderOf(r).Name, wire.VolumeUnavailable, true, func(string) bool { return true })
		w.want(errors.Is(err, queue.ErrConflict), "the answer is %v", err)
	})
}

func TestAClaimedRequestWhoseNodeIsGoneSaysSoAndCanGoOnElsewhere(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		r := w.claim("scratch", inputs{})
		old := w.folderOf(r)
		w.want(errors.Is(w.removeVolume(old, true), queue.ErrConflict), "it is removed from under its tasks")
		w.cluster.cutOff(w.cluster.indexOf(old.NodeID))
		w.await("a notice", func() bool { return r.wasTold("usher volume remove --force " + old.Name) })
		w.runFor(time.Minute)
		w.want(r.state == queue.Claimed && w.folderOf(r) == old, "it is %s", r.state)

		must(0, w.removeVolume(old, true))
		w.settle()
		w.want(r.state == queue.Claimed && w.folderOf(r).NodeID != old.NodeID && r.wasTold("its volume is gone"), "it is %+v", w.get(r))
		w.cluster.restore(w.cluster.indexOf(old.NodeID))
	})
}

func TestNoOwnerGetsAnothersVolume(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		owners := []string{"a", "A", "a ", `a" "home`, "a\x01", strings.Repeat("a", 255)}
		for _, owner := range owners {
			w.submit("home", owner, inputs{})
		}
		w.submit("home2", "a", inputs{})
		twin := w.submit("home", "a", inputs{})
		w.settle()
		w.want(len(w.cluster.folders) == len(owners)+1 && w.folderOf(twin) == w.folderOf(w.requests[0]), "there are %d volumes", len(w.cluster.folders))
		own, _, err := w.replicas[0].volumes.List(w.ctx, new("a"), "", 100)
		w.want(err == nil && len(own) == 2, "the owner is shown %+v, with error %v", own, err)

		thief := w.submit("home", "b", inputs{Fault: w.folderOf(twin).Name})
		f := w.awaitState(thief, queue.Failed).Failure
		w.want(strings.Contains(f.Detail, "is not this request's"), "it has failed with %v", f)
	})
}

func TestAVolumeOutlastsStartingOverAndAFailureThatIsRetried(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		r := w.submit("scratch", "a", inputs{Fault: "exit"})
		w.want(w.awaitState(r, queue.Failed).Epoch == 2, "it has not started over")
		must(w.queue.Retry(w.ctx, r.id))
		w.change(r, inputs{})
		w.awaitState(r, queue.Claimed)
		w.runFor(2 * keepTime)
		w.want(r.count(queue.EventNotice) == 1 && w.folderOf(r) != nil, "it has had %d volumes", r.count(queue.EventNotice))
	})
}

func TestAVolumeGoesWithARequestThatIsReleasedBetweenTwoStarts(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		r := w.submit("scratch", "a", inputs{Fault: "exit"})
		w.await("it to be back in the list", func() bool { return r.count(queue.Stopping) == 1 && r.state == queue.Waiting })
		w.want(len(w.cluster.folders) == 1, "it has no volume while it waits")
	})
}

func TestARequestKeepsItsVolumeWhenItIsChangedToAnotherTemplate(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		r := w.claim("home", inputs{})
		before := w.folderOf(r)
		if _, _, err := w.queue.Change(w.ctx, r.id, queue.ChangeOptions{Spec: w.specOf("home2", "a", inputs{})}); err != nil {
			panic(err)
		}
		w.noteCall()
		w.awaitChange(r, queue.ChangeApplied)
		w.nap(r)
		w.rouse(r)
		w.want(w.folderOf(r) == before, "it has woken with another volume")
	})
}

func TestAnOwnersVolumeIsFoundAgainWhenRedisHasLostItsRecord(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		first := w.claim("home", inputs{})
		before := w.folderOf(first)
		w.release(first)
		w.awaitState(first, queue.Released)
		must(w.redis.Del(w.ctx, must(w.redis.Keys(w.ctx, prefix+"volumes*").Result())...).Result())
		w.want(w.folderOf(w.claim("home", inputs{})) == before, "the owner has another volume")
	})
}

func TestVolumesAtRestCostNothing(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		w.claim("home", inputs{})
		w.nap(w.claim("scratch", inputs{}))
		w.runFor(30 * time.Second)
		due := must(w.redis.ZRange(w.ctx, prefix+"volumes:due", 0, -1).Result())
		w.want(len(due) == 0, "these are still to be looked at: %v", due)
	})
}

func TestAPoolLeavesTheVolumeForWhoeverTakesTheMember(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		w.push("homepool", fmt.Sprintf(withVolume, "homepool", "owner")+"stage \"app\" \"db\" {}\npool { size = 1 }")
		w.pooled = true
		w.await("a warm member", w.eachSecond(func() bool {
			return slices.ContainsFunc(must(w.queue.Environments(w.ctx)), func(e queue.Environment) bool { return e.Warm && e.Template == "homepool" })
		}))
		w.want(len(w.cluster.folders) == 0, "the pool has made a volume")
		members := must(w.queue.Environments(w.ctx))
		taken := w.get(w.claim("homepool", inputs{})).Environment
		w.want(slices.ContainsFunc(members, func(e queue.Environment) bool { return e.ID == taken }), "it has not taken the member")
		w.want(len(w.cluster.folders) == 1, "there are %d volumes", len(w.cluster.folders))
	})
}

func TestAWarmMemberDoesNotLetARequestStartWhileItsVolumesNodeIsFull(t *testing.T) {
	playWithVolumes(t, func(w *world) {
		w.push("homepool", fmt.Sprintf(withVolume, "homepool", "owner")+"pool {\n size = 1\n inputs = [{ extra = true }]\n}")
		large := inputs{Extra: true}
		first := w.claim("homepool", large)
		home := w.folderOf(first)
		w.release(first)
		w.awaitState(first, queue.Released)
		holder := w.claim("web", large)
		w.pooled = true
		w.await("a warm member", w.eachSecond(func() bool {
			return slices.ContainsFunc(must(w.queue.Environments(w.ctx)), func(e queue.Environment) bool { return e.Warm && e.Template == "homepool" })
		}))

		r := w.submit("homepool", "a", large)
		w.awaitReason(r, `on the node of volume "home"`)
		w.want(w.get(r).Epoch == 0, "it has been admitted")
		w.release(holder)
		w.awaitState(r, queue.Claimed)
		w.want(w.folderOf(r) == home, "it has another volume")
	})
}
