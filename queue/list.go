package queue

import (
	"context"
	"regexp"
)

const (
	defaultPage = 50
	longestPage = 500
)

// Filter selects requests or events. An empty field matches all.
type Filter struct {
	Owner    string            `json:"owner,omitempty"`
	Template string            `json:"template,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// State and Name apply to requests only.
	State string `json:"state,omitempty"`
	Name  string `json:"name,omitempty"`
}

// Page is part of a listing.
type Page struct {
	Items []Request
	// Total counts the matches on all pages. Where counting would take a long
	// scan it is an upper bound, Exact is false, and a page may be short or empty.
	Total int
	Exact bool
	// Next is the cursor of the next page, or empty on the last.
	Next string
}

var (
	listScript    = newScript("list")
	countsScript  = newScript("counts")
	cursorPattern = regexp.MustCompile(`^(-?\d{1,17})_([0-9a-z]{22})$`)
)

// List returns up to limit requests (by default 50, at most 500) after a
// cursor. With the state Waiting they are in the order of the list; otherwise
// the newest come first.
func (q *Queue) List(ctx context.Context, filter Filter, cursor string, limit int) (Page, error) {
	arg := struct {
		Filter
		Limit       int    `json:"limit"`
		AfterScore  string `json:"after_score,omitempty"`
		AfterMember string `json:"after_member,omitempty"`
	}{Filter: filter, Limit: pageSize(limit)}
	if cursor != "" {
		parts := cursorPattern.FindStringSubmatch(cursor)
		if parts == nil {
			return Page{}, refusal(ErrInvalid, "%q is not a cursor; use the \"next\" of the page before", cursor)
		}
		arg.AfterScore, arg.AfterMember = parts[1], parts[2]
	}
	reply, err := q.run(ctx, listScript, arg).Slice()
	if err != nil {
		return Page{}, err
	}
	page := Page{Total: int(asInt(reply[0])), Exact: asInt(reply[1]) == 1, Next: asText(reply[2])}
	for _, view := range asList(reply[3]) {
		request, err := readRequest(asRecord(view))
		if err != nil {
			return Page{}, err
		}
		page.Items = append(page.Items, request)
	}
	return page, nil
}

func pageSize(limit int) int {
	if limit <= 0 {
		return defaultPage
	}
	return min(limit, longestPage)
}

// Counts says how many requests there are.
type Counts struct {
	ByState map[string]int
	// Waiting and Live are by template.
	Waiting, Live map[string]int
}

// Count counts requests by state, and by each of the given templates.
func (q *Queue) Count(ctx context.Context, templates ...string) (Counts, error) {
	states := []string{Waiting, Starting, Pending, Claimed, Stopping, Released, Completed, Failed}
	reply, err := q.run(ctx, countsScript, args{"states": states, "templates": append([]string{}, templates...)}).Result()
	if err != nil {
		return Counts{}, err
	}
	r := asRecord(reply)
	counts := Counts{ByState: map[string]int{}, Waiting: map[string]int{}, Live: map[string]int{}}
	for _, state := range states {
		counts.ByState[state] = r.int(state)
	}
	for _, template := range templates {
		counts.Waiting[template], counts.Live[template] = r.int("waiting:"+template), r.int("live:"+template)
	}
	return counts, nil
}
