package queue

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"
)

func revision(n int) Spec {
	s := spec("small")
	s.Revision, s.Pins = n, fmt.Sprint("lab:", n)
	return s
}

func TestAFilterTakesARevisionAndASpanOfTime(t *testing.T) {
	f := newFixture(t)
	var all []Request
	for i := range 1000 { // more than one script looks at
		all = append(all, f.submit(Submission{Spec: revision(1 + i%2), Owner: []string{"ann", "bo", "cy"}[i%3]}))
		if i%10 == 0 {
			all[i] = f.release(all[i].ID)
		}
	}
	early, late, never := all[50].CreatedAt, all[950].CreatedAt, time.Now().Add(time.Hour)
	for _, filter := range []Filter{
		{Template: "lab:2"}, {Template: "lab:3"}, {Template: "lab:2", State: Waiting}, {Template: "lab:1", State: Released},
		{Since: late}, {Until: early}, {Since: early, Until: late}, {Since: never}, {Until: time.UnixMilli(0)},
		{Since: late, State: Waiting}, {Since: early, Until: late, State: Waiting}, {Since: early, State: Released},
		{Until: late, Owner: "bo", State: Waiting}, {Since: early, Until: late, Owner: "ann", Template: "lab:2"},
	} {
		var want, got []string
		for _, r := range all {
			if (filter.Template == "" || filter.Template == r.Pins) && (filter.Owner == "" || filter.Owner == r.Owner) &&
				(filter.State == "" || filter.State == r.State) &&
				!r.CreatedAt.Before(filter.Since) && (filter.Until.IsZero() || r.CreatedAt.Before(filter.Until)) {
				want = append(want, r.ID)
			}
		}
		found, _ := f.listAll(filter)
		for _, r := range found {
			got = append(got, r.ID)
		}
		page, err := f.List(f.ctx, filter, "", 7)
		f.ok(err)
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) ||
			len(page.Items) != min(len(want), 7) || page.Total < len(want) || page.Exact && page.Total != len(want) {
			t.Errorf("%+v: found %d of %d, and the first page has %d of %d", filter, len(got), len(want), len(page.Items), page.Total)
		}
	}
}

func TestOneScriptLooksAtFewRequestsWithManyLabelsAndThePageStillFindsThem(t *testing.T) {
	f := newFixture(t)
	labels := map[string]string{}
	for i := range 32 {
		labels[fmt.Sprint("label-", i)] = "value"
	}
	oldest := f.submit(Submission{Labels: labels}).ID
	for i := range 600 {
		labels["label-9"] = strconv.Itoa(i)
		f.submit(Submission{Labels: labels})
	}
	labels["label-9"] = "value"
	args := newListArgs(Filter{Labels: labels})
	args.Limit = 10
	reply, err := listScript.run(f.ctx, f.Queue, args)
	if f.ok(err); reply.Scanned > 200 || reply.Next == "" {
		t.Errorf("one call looked at %d, and gave the cursor %q", reply.Scanned, reply.Next)
	}
	page, err := f.List(f.ctx, Filter{Labels: labels}, "", 10)
	f.ok(err)
	f.equal([]any{len(page.Items), page.Total, page.Exact, page.Next}, []any{1, 1, true, ""})
	f.equal(page.Items[0].ID, oldest)
}

func TestEventsOfARevisionInASpanOfTimeComeToAnEnd(t *testing.T) {
	f := newFixture(t).running()
	var made []Request
	for len(made) < 5 {
		if len(made) == 0 || time.Since(made[len(made)-1].CreatedAt) > 5*time.Millisecond {
			made = append(made, f.submit(Submission{Spec: revision(2)}))
			f.submit(Submission{})
		}
	}
	follow := func(filter Filter) (ids []string) {
		ctx, cancel := context.WithTimeout(f.ctx, time.Minute)
		defer cancel()
		f.ok(f.Follow(ctx, filter, "", func(event Event) error {
			ids = append(ids, event.Request)
			return nil
		}))
		return ids
	}
	f.equal(follow(Filter{Template: "lab:2", Since: made[1].CreatedAt, Until: made[3].CreatedAt}), []string{made[1].ID, made[2].ID})
	f.equal(follow(Filter{Template: "lab:2", Since: made[4].CreatedAt, Until: time.Now().Add(time.Millisecond)}), []string{made[4].ID})
}
