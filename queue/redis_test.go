package queue

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/store/redisconn"
)

func TestAFullRedisRefusesNewRequestsButLetsOldOnesEnd(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: teststack.RedisServer(t, devstack.RedisOptions{}).Addr})
	t.Cleanup(func() { _ = client.Close() })
	f := fixtureOn(t, client, "{test}:")
	f.ok(f.Set(f.ctx, "keep_ended", "", "1ms"))
	id := f.submit(Submission{}).ID
	f.admitNext()

	f.ok(client.ConfigSet(f.ctx, "maxmemory", "1").Err())
	f.refused(func() error { _, _, err := f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "bo"}); return err }(), ErrUnavailable)
	f.ok(roleScript.do(f.ctx, f.Queue, roleArgs{Role: "sweeper", Token: "mine", TTL: 1000}))
	lease := f.lease(time.Hour)
	f.commit(lease, Progress{State: Claimed})
	f.ok(second(f.Extend(f.ctx, id, time.Hour, 0)))
	f.release(id)
	task := Task{Request: id, Stage: "db", Action: "destroy", Groups: []string{"ops"}}
	f.commit(lease, Progress{State: Stopping, Tasks: []Task{task}})
	f.ok(second(f.Decide(f.ctx, id, task.Identity(), Vote{By: "cy", Groups: task.Groups, Approve: true})))
	f.ok(lease.Finish(f.ctx))
	teststack.Eventually(t, "the request is forgotten", func() bool {
		f.ok(second(f.tick(f.ctx, tickArgs{})))
		return second(f.Get(f.ctx, id)) != nil
	})
	f.refused(second(f.Get(f.ctx, id)), ErrNotFound)
}

func TestASlotThatIsBeingMovedIsAnOutageAndNotAnEmptyList(t *testing.T) {
	t.Parallel()
	client, err := redisconn.Open(teststack.Cluster(t).URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	f := fixtureOn(t, client, "{test}:")
	id := f.submit(Submission{}).ID

	cluster := client.(*redis.ClusterClient)
	source, err := cluster.MasterForKey(f.ctx, f.prefix)
	f.ok(err)
	target := source
	for tag := "a"; target == source; tag += "a" {
		target, err = cluster.MasterForKey(f.ctx, tag)
		f.ok(err)
	}
	slot := source.ClusterKeySlot(f.ctx, f.prefix).Val()
	f.ok(target.Do(f.ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", source.ClusterMyID(f.ctx).Val()).Err())
	f.ok(source.Do(f.ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", target.ClusterMyID(f.ctx).Val()).Err())
	f.refused(second(f.Get(f.ctx, id)), ErrUnavailable)

	for _, node := range []*redis.Client{source, target} {
		f.ok(node.Do(f.ctx, "CLUSTER", "SETSLOT", slot, "STABLE").Err())
	}
	f.equal(f.get(id).State, Waiting)
}

func TestNothingIsWrittenOnceANewerReleaseHasMarkedTheStore(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{}).ID
	f.ok(f.Ping(f.ctx))

	f.ok(f.redis.HSet(f.ctx, f.prefix+"meta", "format", Format+1).Err())
	f.refused(f.Ping(f.ctx), ErrFormat)
	f.refused(second(f.Release(f.ctx, id, ReleaseOptions{})), ErrFormat)
	f.refused(second(f.tick(f.ctx, tickArgs{})), ErrUnavailable)
	f.equal(f.redis.HGet(f.ctx, f.prefix+"r:"+id, "state").Val(), Waiting)
}

func TestATasksIDIsPartOfTheStoredFormat(t *testing.T) {
	task := Task{Stage: "budget", Action: "create", Key: "approval", Title: "A large lab", Groups: []string{"finance"}}
	if got := task.Identity(); got != "e2f0ee6b6688" {
		t.Errorf("got %s; a decision that an earlier release stored would not be found", got)
	}
}

func TestAReleaseForOneStateLeavesARequestThatHasMovedOn(t *testing.T) {
	f := newFixture(t)
	id, _ := f.start(Submission{})
	f.refused(second(f.Release(f.ctx, id, ReleaseOptions{IfState: Waiting})), ErrStale)
	f.equal(f.get(id).State, Starting)
}
