package queue

import (
	"testing"
	"time"
)

func after(on string, ids ...string) (s Submission) {
	for _, id := range ids {
		s.After = append(s.After, Predecessor{id, on})
	}
	return s
}

func TestAFollowerGoesOrFailsByHowItsPredecessorEnds(t *testing.T) {
	f := newFixture(t)
	for _, outcome := range []string{Completed, Failed, Released} {
		for _, on := range []string{Completed, Failed, "ended"} {
			first := f.submit(Submission{}).ID
			early := f.submit(after(on, first)).ID
			f.equal(f.runNext(outcome).ID, first)
			late := f.submit(after(on, first)).ID
			for _, id := range []string{early, late} {
				if on == outcome || on == "ended" {
					f.equal(f.runNext(Completed).ID, id)
				} else {
					f.equal(f.get(id).Failure.Reason, "dependency_failed")
				}
			}
		}
	}
}

func TestAFollowerIsOutOfAdmissionsSightUntilAllHold(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	first, second := f.submit(Submission{Name: "train"}).ID, f.submit(Submission{Each: sweep(2)}).ID
	follower := f.submit(after(Completed, first, second))
	f.equal(follower.Reason, `waiting for "train" (`+first+") to complete, and for 1 more")
	f.runNext(Completed) // and it is forgotten at once
	f.runNext(Completed)
	f.admitNext()
	f.equal([]any{len(f.heads()), f.get(follower.ID).Reason}, []any{0, "waiting for " + second + " to complete"})
	f.end(f.lease(time.Hour), Completed)
	f.equal(f.admitNext().ID, follower.ID)
}

func TestAFailureRunsDownAChainAndARetryWaitsAgain(t *testing.T) {
	f := newFixture(t)
	chain := []string{f.submit(Submission{}).ID}
	for i := range 120 {
		s := after(Completed, chain[i])
		if i == 1 {
			s.Each = sweep(2)
		}
		chain = append(chain, f.submit(s).ID)
	}
	f.runNext(Failed)
	f.equal([]any{f.get(chain[120]).Failure.Reason, f.get(chain[2]).Members.Failed}, []any{"dependency_failed", 2})

	f.refused(second(f.Retry(f.ctx, chain[1])), ErrConflict)
	for _, id := range chain[:4] {
		f.ok(second(f.Retry(f.ctx, id)))
	}
	for _, id := range []string{chain[0], chain[1], chain[2] + "-0", chain[2] + "-1", chain[3]} {
		f.equal(len(f.heads()), 1)
		f.equal(f.runNext(Completed).ID, id)
	}
}

func TestAFollowerOfAMemberThatNeverHasItsTurnFails(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{Each: sweep(100)}).ID
	one, other := f.submit(after(Completed, id+"-98")).ID, f.submit(after(Completed, id+"-99")).ID
	f.release(id + "-98")
	f.fireTimers()
	f.equal([]string{f.get(one).State, f.get(other).State}, []string{Failed, Waiting})
	f.release(id)
	f.fireTimers()
	f.equal(f.get(other).Reason, "it waited for "+id+"-99 to complete, and that was released")
}

func TestAFollowerAlsoKeepsToItsStartTime(t *testing.T) {
	f := newFixture(t)
	s := after(Completed, f.submit(Submission{}).ID)
	s.NotBefore = time.Now().Add(time.Hour)
	id := f.submit(s).ID
	f.runNext(Completed)
	f.equal([]any{len(f.heads()), f.get(id).Reason}, []any{0, "not before its start time"})
}

func TestMoreFollowersThanOneScriptTakesAllLearnOfTheEnd(t *testing.T) {
	f := newFixture(t)
	first := f.submit(Submission{}).ID
	for range 500 {
		f.submit(after(Failed, first))
	}
	f.runNext(Completed)
	f.equal(len(f.order(byID)), 0)
}
