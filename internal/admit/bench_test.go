package admit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

// From the room coming free to the next request's admission in Redis.
func BenchmarkReleaseToAdmission(b *testing.B) {
	r := newRig(b, teststack.Redis(b), 1000)
	r.run()
	holder := r.submit("app", "a", 1000, 0)
	var gaps []time.Duration
	for b.Loop() {
		next := r.submit("app", "a", 1000, 0)
		r.await("the holder is claimed", func() bool { r.work(); return r.get(holder).State == queue.Claimed })
		freed := time.Now()
		r.release(holder)
		r.awaitState(next, queue.Starting)
		holder, gaps = next, append(gaps, r.get(next).AdmittedAt.Sub(freed))
	}
	slices.Sort(gaps)
	b.ReportMetric(gaps[len(gaps)/2].Seconds()*1000, "ms-median-gap")
}

// Requests of four sizes and a hundred owners are admitted to 5,000 nodes that hold 50,000
// other allocations. Nothing builds them, so every one stays promised its room.
func BenchmarkAdmissions(b *testing.B) {
	const n = 5000
	fill := func() *rig {
		r := newRig(b, teststack.Redis(b), slices.Repeat([]int{16_000}, 5000)...)
		for i := range 50_000 {
			r.cluster.Holdings = append(r.cluster.Holdings, jobs.Holding{AllocID: fmt.Sprint(i), NodeID: r.cluster.Nodes[i%5000].ID, MemoryMB: 1500})
		}
		check(r.queue.Set(r.ctx, "max_starting", "", "0"))
		for i := range n {
			r.submit("app", fmt.Sprint("owner-", i%100), 200+100*(i%7%4), 0)
		}
		return r
	}

	r := fill()
	var heads []queue.Head
	for cursor := ""; len(heads) < n; {
		page := must(r.queue.List(r.ctx, queue.Filter{}, cursor, 500))
		for _, request := range page.Items {
			heads = append(heads, queue.Head{Request: request})
		}
		cursor = page.Next
	}
	ctx, stop := context.WithCancel(r.ctx)
	var alone time.Duration
	r.queue.LeadAdmission(ctx, func(ctx context.Context, admission *queue.Admission) {
		var callers sync.WaitGroup
		began, needs := time.Now(), capacitytest.Staged(200).Encode()
		for some := range slices.Chunk(heads, n/64+1) {
			callers.Go(func() {
				for _, head := range some {
					must(admission.Admit(ctx, head, needs))
				}
			})
		}
		callers.Wait()
		alone = time.Since(began)
		stop()
	})
	r.stop()

	r = fill()
	must(r.Capacity(r.ctx)) // which reads the cluster, as a replica does once
	began := time.Now()
	r.run()
	for must(r.list.Overview(r.ctx)).Waiting > 0 {
		time.Sleep(10 * time.Millisecond)
	}
	took := time.Since(began)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(n/took.Seconds(), "admissions/s")
	b.ReportMetric(n/alone.Seconds(), "script-alone/s")
	b.ReportMetric(alone.Seconds()/took.Seconds(), "admissions/script")
}
