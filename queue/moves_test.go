package queue

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/base/machine"
)

var allStates = []string{Waiting, Starting, Pending, Claimed, Stopping, Released, Completed, Failed}

// dump returns all that Redis holds.
func (f *fixture) dump() map[string]string {
	values := map[string]string{}
	for _, key := range f.redis.Keys(f.ctx, f.prefix+"*").Val() {
		if values[key] = encodeJSON(f.redis.HGetAll(f.ctx, key).Val()); f.redis.Type(f.ctx, key).Val() != "hash" {
			values[key] = f.redis.Dump(f.ctx, key).Val() // a hash's dump changes as Redis rehashes it
		}
	}
	return values
}

func TestCommitOfAMoveThatTheTableLacksWritesNothing(t *testing.T) {
	f := newFixture(t)
	for _, from := range []string{Starting, Pending, Claimed, Stopping} {
		_, lease := f.start(Submission{})
		f.commit(lease, Progress{State: from, Stop: Stop{Outcome: Completed}})
		before := f.dump()
		for _, to := range append([]string{"", "asleep"}, allStates...) {
			if to == from || machine.Request.Allows(machine.RequestState(from), machine.RequestState(to)) {
				continue
			}
			progress := Progress{State: to, Record: json.RawMessage(`{}`), Jobs: []string{"job"}, Events: []Event{{Type: EventNotice}}}
			f.refused(lease.Commit(f.ctx, progress), ErrInvalid)
			f.equal(f.dump(), before)
		}
	}
}

func TestCommitThatStopsARequestNeedsAnOutcomeThatTheTableHas(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	for _, outcome := range []string{"", Claimed, Stopping} {
		f.refused(lease.Commit(f.ctx, Progress{State: Stopping, Stop: Stop{Outcome: outcome}}), ErrInvalid)
	}
	f.equal(f.eventTypes(id), strings.Fields("waiting starting"))
}

func TestNoScriptMakesAMoveThatTheTableLacks(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.release(id)
	f.ok(f.redis.HSet(f.ctx, f.prefix+"r:"+id, "outcome", Claimed).Err())
	err := lease.Finish(f.ctx)
	f.refused(err, ErrInvalid)
	f.equal(strings.HasPrefix(err.Error(), `a request cannot go from "stopping" to "claimed"`), true)
	f.equal(f.get(id).State, Stopping)
}
