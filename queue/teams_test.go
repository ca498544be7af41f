package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
)

// isLedger reports whether a key is of the usage ledger, which outlives every request.
func (f *fixture) isLedger(key string) bool { return strings.HasPrefix(key, f.prefix+"usage:") }

// define gives the teams an index, or with nil removes them, and waits until every request has its line.
func (f *fixture) define(index map[string]string) {
	f.t.Helper()
	reading, err := teams{f.Queue}.Read(f.ctx, "")
	f.ok(err)
	var all json.RawMessage
	if index != nil {
		all = json.RawMessage(`{}`)
	}
	f.ok(teams{f.Queue}.Write(f.ctx, reading.Version, all, index))
	f.regroup()
}

func (f *fixture) regroup() {
	for more := true; more; {
		var err error
		more, err = f.tick(f.ctx, tickArgs{})
		f.ok(err)
	}
}

func needsOf(memoryMB int) json.RawMessage {
	return fmt.Appendf(nil, `{"main":[{"group":"main","count":1,"cpu":10,"memory_mb":%d,"devices":{"nvidia/gpu":2}}]}`, memoryMB)
}

func TestRequestsFollowAChangeToTheTeams(t *testing.T) {
	f := newFixture(t)
	live, _ := f.start(Submission{Owner: "ann"})
	var ids []string
	for i := range 300 {
		ids = append(ids, f.submit(Submission{Owner: []string{"ann", "bob"}[i%2], NotBefore: time.Now().Add(time.Duration(i%3-1) * time.Hour)}).ID)
	}
	before := f.order(byID)
	lines := func() []string {
		return []string{f.get(live).share.Line, f.get(ids[0]).share.Line, f.get(ids[299]).share.Line}
	}

	f.define(map[string]string{"owner:ann": "a"})
	f.equal(lines(), []string{"a/", "a/", "default/"})
	f.equal(len(f.order(byID)), 300)
	f.ok(f.Set(f.ctx, "order_by_usage", "", "true"))
	f.regroup()
	f.equal(lines(), []string{"a/ann", "a/ann", "default/bob"})
	f.define(nil)
	f.equal(lines(), []string{"", "", ""})
	f.equal(f.order(byID), before)
	f.equal(f.redis.Keys(f.ctx, f.prefix+"line*").Val(), []string{})
	f.equal(len(f.heads()), 2)
}

func TestPositionsMergeTheTeamsByTheirPaces(t *testing.T) {
	f := newFixture(t)
	f.define(map[string]string{"owner:ann": "a", "owner:bob": "b", "owner:cy": "c"})
	var last string
	for range 60 {
		f.submit(Submission{Owner: "ann", Priority: 90})
		last = f.submit(Submission{Owner: "bob"}).ID
	}
	f.submit(Submission{Owner: "cy"})
	f.ok(backstageList{f.Queue}.Report(f.ctx, f.admission, backstage.Report{Paces: map[string]string{"a/": "25 10", "b/": "0 20", "c/": "2251799813685248 10"}}))
	f.ok(second(f.MoveToFront(f.ctx, last)))
	order := f.order(byOwner) // It checks each position, over several pages.
	f.equal(strings.Join(order[:9], " "), "bob bob bob ann ann bob ann ann bob")
	f.equal(order[120], "cy")
}

func TestALimitHoldsAgainstAnAdmissionAndAChangeThatWereCheckedTogether(t *testing.T) {
	f := newFixture(t)
	f.define(map[string]string{
		"owner:ann": "a", "owner:bob": "b", "parent:a": "lab", "parent:b": "lab", "limit:lab": `{"pool": "", "most": {"memory": 300}, "over": ["lab", "a", "b"]}`,
	})
	f.submit(Submission{Owner: "ann"})
	f.ok(second(f.admission.Admit(f.ctx, f.heads()[0], needsOf(100))))
	lease := f.lease(time.Hour)
	f.commit(lease, Progress{State: Claimed, Needs: needsOf(200)})
	f.submit(Submission{Owner: "bob"})
	f.refused(second(f.admission.Admit(f.ctx, f.heads()[0], needsOf(101))), ErrLimit)
	f.ok(second(f.admission.Admit(f.ctx, f.heads()[0], needsOf(100))))
	f.refused(lease.Commit(f.ctx, Progress{State: Claimed, Needs: needsOf(201)}), ErrLimit)
	f.ok(lease.Commit(f.ctx, Progress{State: Claimed, Needs: needsOf(150)}))
}

func TestAVictimIsSparedIfItsRoomIsNoLongerNeeded(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Claimed})
	urgent := f.submit(Submission{Priority: 90}).ID
	victim := backstage.Victim{Environment: lease.Environment, Request: id, Pins: "lab:1", GraceMS: 3600_000, Reason: "so"}
	f.ok(backstageList{f.Queue}.Preempt(f.ctx, f.admission, f.heads()[0], "[]", []backstage.Victim{victim}))
	f.equal(f.get(id).share.DisplacedFor, urgent)
	f.refused(backstageList{f.Queue}.Preempt(f.ctx, f.admission, f.heads()[0], "[]", []backstage.Victim{victim}), ErrStale)
	f.release(urgent)
	f.equal(f.get(id).share, backstage.Share{Priority: DefaultPriority})
	f.equal(f.eventTypes(id), strings.Fields("waiting starting claimed warning notice"))
	f.equal(len(f.heads()), 0)
}

// fakeTime gives the scripts a time of the test's choosing, as the simulation does.
type fakeTime struct{ now *time.Time }

func (fakeTime) DialHook(next redis.DialHook) redis.DialHook { return next }

func (fakeTime) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h fakeTime) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if strings.HasPrefix(cmd.Name(), "eval") {
			var args map[string]any
			_ = json.Unmarshal(cmd.Args()[5].([]byte), &args)
			args["now"] = h.now.UnixMilli()
			cmd.Args()[5] = encodeJSON(args)
		}
		return next(ctx, cmd)
	}
}

func TestTheLedgerIsExactOverAnySpanAndCostsNothingAtRest(t *testing.T) {
	f := newFixture(t)
	at := func(text string) time.Time {
		moment, _ := time.Parse(time.DateTime, "2030-"+text)
		return moment
	}
	now := at("01-01 23:59:20")
	f.redis.AddHook(fakeTime{&now})
	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	id := f.submit(Submission{}).ID
	now = now.Add(time.Second)
	f.ok(second(f.admission.Admit(f.ctx, f.heads()[0], needsOf(100))))
	lease := f.lease(10_000 * time.Hour)
	now = at("02-20 10:30:15")
	f.commit(lease, Progress{State: Claimed, Needs: needsOf(300)})
	now = at("03-01 12:10:30")
	f.release(id)
	f.ok(lease.Finish(f.ctx))
	f.fireTimers()
	f.refused(second(f.Get(f.ctx, id)), ErrNotFound)
	f.equal(len(f.redis.Keys(f.ctx, f.prefix+"usage:*").Val()), 9)

	now = at("03-01 13:00:10")
	overlap := func(from, to time.Time, began, ended string) float64 {
		return float64(max(min(to.UnixMilli(), at(ended).UnixMilli())-max(from.UnixMilli(), at(began).UnixMilli()), 0))
	}
	for _, c := range [][4]string{ // asked for, and counted
		{"01-01 00:00:00", "12-01 00:00:00", "01-01 00:00:00", "03-01 13:00:10"},
		{"01-01 23:59:30", "01-10 05:00:00", "01-01 00:00:00", "01-11 00:00:00"},
		{"02-20 10:45:00", "02-20 11:15:00", "02-20 10:00:00", "02-20 12:00:00"},
		{"03-01 12:05:59", "03-01 12:09:01", "03-01 12:05:00", "03-01 12:10:00"},
		{"03-01 12:10:00", "03-01 13:00:05", "03-01 12:10:00", "03-01 13:00:10"},
		{"03-01 12:11:00", "03-01 12:30:00", "03-01 12:11:00", "03-01 12:30:00"},
	} {
		usage, err := teams{f.Queue}.Usage(f.ctx, at(c[0]), at(c[1]))
		f.ok(err)
		f.equal([]time.Time{usage.From, usage.To}, []time.Time{at(c[2]), at(c[3])})
		small, large := overlap(usage.From, usage.To, "01-01 23:59:21", "02-20 10:30:15"), overlap(usage.From, usage.To, "02-20 10:30:15", "03-01 12:10:30")
		want := backstage.Used{CPU: 10 * (small + large), Memory: 100*small + 300*large, Devices: 2 * (small + large)}
		if c[2] == "01-01 00:00:00" {
			want.Requests, want.Waited = 1, 1000
		}
		f.equal(*usage.Accounts[backstage.Account{Team: "default", Template: "lab", Owner: "ann"}], want)
	}
}

func TestAChargeEndsThoughTheFirstReleaseRemovedItsEnvironment(t *testing.T) {
	f := newFixture(t)
	f.submit(Submission{})
	environment, err := f.admission.Admit(f.ctx, f.heads()[0], needsOf(100))
	f.ok(err)
	f.fireTimers()
	f.equal(f.redis.HLen(f.ctx, f.prefix+"charges").Val(), int64(1))
	f.ok(f.redis.Del(f.ctx, f.prefix+"environment:"+environment).Err())
	f.fireTimers()
	f.equal(f.redis.HLen(f.ctx, f.prefix+"charges").Val(), int64(0))
}
