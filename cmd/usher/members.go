package main

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// membersOf says how an array's members stand, and is empty for any other request.
func membersOf(r *wire.Request) string {
	if r.Members == nil {
		return ""
	}
	var sum tally
	if sum.add(r, 1); r.MaxRunning > 0 && !wire.Settled(r.State) {
		return fmt.Sprintf("%s (at most %d at once)", sum, r.MaxRunning)
	}
	return sum.String()
}

func memberOf(r *wire.Request) string {
	if r.Index == nil {
		return ""
	}
	return fmt.Sprintf("%s, index %d", r.Parent, *r.Index)
}

func predecessorsOf(r *wire.Request) (texts []string) {
	for _, after := range r.After {
		texts = append(texts, after.Request+" has "+after.On)
	}
	return texts
}

func inputsOf(r *wire.Request) (inputs map[string]any) {
	_ = exact.Unmarshal(r.Inputs, &inputs) // there may be none
	return inputs
}

func printMembers(a *app, members []wire.Request) {
	rows := a.table("INDEX", "ID", "STATE", "TIME", "INPUTS", "REASON")
	for _, m := range members {
		rows.row(*m.Index, m.ID, stateOf(&m), briefRunTime(&m), clip(strings.Join(asPairs(inputsOf(&m)), " ")), clip(troubleOf(&m)))
	}
	rows.flush()
}

// troubleOf says why a request has not completed.
func troubleOf(r *wire.Request) string {
	if r.State == queue.Completed {
		return ""
	}
	return whyEnded(r)
}

// failedMembers has a line for each of the first members of an array that have failed.
// It only adds to a report, so it is empty if they cannot be read.
func failedMembers(ctx context.Context, a *app, array *wire.Request) (lines []string) {
	if array.Members == nil || array.Members.Failed == 0 || array.AdmittedAt.IsZero() {
		return nil
	}
	var page wire.RequestPage
	query := url.Values{"parent": {array.ID}, "state": {queue.Failed}, "limit": {strconv.Itoa(shownFailures)}}
	if err := a.client.Get(ctx, "/job", query, &page); err != nil || len(page.Items) == 0 {
		return nil
	}
	common := inputsOf(array)
	for _, m := range page.Items {
		own := inputsOf(&m)
		maps.DeleteFunc(own, func(name string, value any) bool {
			shared, found := common[name]
			return found && asText(shared) == asText(value)
		})
		lines = append(lines, plain(fmt.Sprintf("  %s (%s): %s", m.ID, clip(strings.Join(asPairs(own), " ")), whyEnded(&m))))
	}
	if more := page.Total - len(page.Items); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return append(lines, fmt.Sprintf("See why with usher logs %s, and run the failed members again with usher retry %s", page.Items[0].ID, array.ID))
}
