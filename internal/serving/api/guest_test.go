package api

import (
	"context"
	"encoding/json"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

// claim does the admitter's and a worker's part for the only request on the list.
func (r jobRig) claim(id string) {
	ctx, stop := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		r.Queue.LeadAdmission(ctx, func(ctx context.Context, admission *queue.Admission) {
			if snapshot, err := r.Queue.Snapshot(ctx, queue.Range{Shapes: 1, Heads: 1}); err == nil && len(snapshot.Shapes) > 0 {
				_, _ = admission.Admit(ctx, snapshot.Shapes[0].Heads[0], json.RawMessage(`{}`))
			}
			<-ctx.Done()
		})
	})
	running.Go(func() {
		r.Queue.RunWorkers(ctx, func(ctx context.Context, lease *queue.Lease) {
			if _, err := lease.Read(ctx); err == nil {
				_ = lease.Commit(ctx, queue.Progress{State: queue.Claimed})
			}
			<-ctx.Done()
		})
	})
	teststack.Eventually(r.t, "the request is claimed", func() bool {
		request, _ := r.Queue.Get(ctx, id)
		return request.State == queue.Claimed
	})
}

func TestAGuestsEnvironmentEndsWithTheInvitationHoweverLongItWaited(t *testing.T) {
	r := newJobRig(t)
	guest, _ := r.invite()
	var me auth.Principal
	r.call("GET", "/whoami", "", guest...).want(200).into(&me)
	id := r.post(`{"template": "lab"}`, guest...).ID
	r.claim(id)
	if ends := r.call("GET", "/job/"+id, "", guest...).want(200).request().ExpiresAt; !ends.Equal(me.Guest.ExpiresAt) {
		t.Errorf("the request ends %s after the invitation", ends.Sub(me.Guest.ExpiresAt))
	}
}
