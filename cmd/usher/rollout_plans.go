package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/wire"
)

// namedInGroup is how many of the requests that share a plan are named.
const namedInGroup = 5

// readPlans joins every page into one.
func readPlans(ctx context.Context, a *app, body wire.RolloutOrder) (rollout.PlanPage, error) {
	all := rollout.PlanPage{Items: []rollout.Plan{}}
	for cursor := ""; ; {
		page, err := client.Persist(ctx, a.client, client.Temporary, func() (page rollout.PlanPage, err error) {
			err = a.client.Do(ctx, client.Call{Method: http.MethodPost, Path: "/rollouts/plans", Query: url.Values{"cursor": {cursor}}, Body: body}, &page)
			return page, err
		})
		all.Pins, all.Items = page.Pins, append(all.Items, page.Items...)
		if body.Pins, cursor = page.Pins, page.Next; err != nil || cursor == "" {
			return all, err
		}
	}
}

func countPlans(plans rollout.PlanPage) (movable, refused int) {
	for _, plan := range plans.Items {
		if plan.Refused != "" {
			refused++
		} else if plan.Skipped == "" {
			movable++
		}
	}
	return movable, refused
}

// printPlans prints each plan once, however many requests share it. The verb is "will" or "would".
func printPlans(a *app, plans rollout.PlanPage, verb string) {
	var keys []string
	groups := map[string][]rollout.Plan{}
	for _, plan := range plans.Items {
		for _, step := range plan.Steps {
			for i, d := range step.Changes {
				if d.To == engine.NotYetKnown { // Such as a port, which would set every request apart.
					step.Changes[i].From = "(its own)"
				}
			}
		}
		text, _ := json.Marshal([]any{plan.State, plan.From, plan.Steps, plan.Failure, plan.Refused, plan.Skipped}) // It came from JSON.
		key := string(text)
		if groups[key] == nil {
			keys = append(keys, key)
		}
		groups[key] = append(groups[key], plan)
	}
	for _, key := range keys {
		printPlanGroup(a, groups[key])
	}
	to := rollout.Revision(plans.Pins)
	switch movable, _ := countPlans(plans); {
	case len(plans.Items) == 0:
		a.say("No live request that matches needs moving to %s.", to)
	case movable < len(plans.Items):
		a.say("%s %s be moved to %s, and %d left.", countRequests(movable), verb, to, len(plans.Items)-movable)
	default:
		a.say("%s %s be moved to %s.", countRequests(movable), verb, to)
	}
}

func printPlanGroup(a *app, group []rollout.Plan) {
	var names []string
	for _, plan := range group[:min(len(group), namedInGroup)] {
		names = append(names, plain(fmt.Sprintf("%s (%s)", cmp.Or(plan.Name, plan.Request), plan.Owner)))
	}
	if more := len(group) - len(names); more > 0 {
		names = append(names, fmt.Sprint("and ", more, " more"))
	}
	first := group[0]
	a.say("%s, %s, on %s: %s", countRequests(len(group)), first.State, first.From, strings.Join(names, ", "))
	if why := cmp.Or(first.Refused, first.Skipped); why != "" {
		a.say("Not moved: %s", plain(why))
	}
	if len(first.Steps) > 0 {
		printPlan(a, engine.Plan{Steps: first.Steps})
		if keepsAll(first.Steps) {
			a.say("No stage changes, but the move brings the rest of the revision, such as its lease.")
		}
	}
	if first.Failure != "" {
		a.say("As things stand the change would fail: %s", first.Failure)
	}
	a.say("")
}

func countRequests(n int) string {
	if n == 1 {
		return "1 request"
	}
	return fmt.Sprint(n, " requests")
}
