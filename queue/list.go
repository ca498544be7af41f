package queue

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	defaultPage = 50
	longestPage = 500
	// longestRead is how many requests one script returns.
	longestRead = 50
	// A page is left short once its scripts have looked at so many requests, or searched so many bytes of labels.
	longestScan, longestSearch = 2000, 1_000_000
)

// Filter selects requests or events. An empty field matches all.
type Filter struct {
	Owner string `json:"owner,omitempty"`
	// Template is a name, or name:7 for one revision.
	Template string            `json:"template,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Since and Until bound when a request was made, or an event happened. Until itself is left out.
	Since time.Time `json:"-"`
	Until time.Time `json:"-"`
	// State and Name apply to requests only.
	State string `json:"state,omitempty"`
	Name  string `json:"name,omitempty"`
	// Parent lists an array's members by index, and leaves only State to apply.
	// Without it, members are only found by their State, once they are on the list.
	Parent string `json:"-"`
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

type listArgs struct {
	Filter
	Revision    string   `json:"revision,omitempty"`
	SinceMS     *int64   `json:"since,omitempty"`
	UntilMS     *int64   `json:"until,omitempty"`
	Pairs       []string `json:"pairs,omitempty"`
	Limit       int      `json:"limit"`
	AfterScore  string   `json:"after_score,omitempty"`
	AfterMember string   `json:"after_member,omitempty"`
}

type listReply[View any] struct {
	Total    int    `reply:"total"`
	Exact    bool   `reply:"exact"`
	Next     string `reply:"next"`
	Scanned  int    `reply:"scanned"`
	Searched int    `reply:"searched"`
	Large    bool   `reply:"large"`
	Requests []View `reply:"requests"`
}

type countsArgs struct {
	States    []string `json:"states"`
	Templates []string `json:"templates,omitempty"`
}

var (
	listScript    = newScript[listArgs, listReply[Request]]("list")
	countsScript  = newScript[countsArgs, map[string]int]("counts")
	cursorPattern = regexp.MustCompile(`^(-?\d{1,17})_([0-9a-z]{22}(?:-\d{1,6})?)$`)
)

// List returns up to limit requests (by default 50, at most 500) after a
// cursor, and fewer if they are large. With the state Waiting they are in the
// order of the list; otherwise the newest come first.
func (q *Queue) List(ctx context.Context, filter Filter, cursor string, limit int) (Page, error) {
	if filter.Parent != "" {
		return q.listMembers(ctx, filter, cursor, limit)
	}
	reply, err := readPage(ctx, q, listScript, filter, cursor, limit)
	// The script only looks for each label's text, which an odd name can feign.
	items := slices.DeleteFunc(reply.Requests, func(r Request) bool { return !filter.matchesLabels(r.Labels) })
	return Page{Items: items, Total: reply.Total, Exact: reply.Exact, Next: reply.Next}, err
}

func newListArgs(filter Filter) listArgs {
	args := listArgs{Filter: filter}
	args.Template, args.Revision, _ = strings.Cut(filter.Template, ":")
	if !filter.Since.IsZero() {
		args.SinceMS = new(filter.Since.UnixMilli())
	}
	if !filter.Until.IsZero() {
		args.UntilMS = new(filter.Until.UnixMilli())
	}
	for _, name := range slices.Sorted(maps.Keys(filter.Labels)) {
		args.Pairs = append(args.Pairs, encodeJSON(name)+":"+encodeJSON(filter.Labels[name]))
	}
	return args
}

// readPage calls the script until it has a page, or has read as much as one page may.
func readPage[View any](ctx context.Context, q *Queue, list script[listArgs, listReply[View]], filter Filter, cursor string, limit int) (listReply[View], error) {
	args, whole, scanned, searched := newListArgs(filter), cursor == "", 0, 0
	var views []View
	for limit = pageSize(limit); ; {
		if parts := cursorPattern.FindStringSubmatch(cursor); parts != nil {
			args.AfterScore, args.AfterMember = parts[1], parts[2]
		} else if cursor != "" {
			return listReply[View]{}, refuseCursor(cursor)
		}
		args.Limit = min(limit-len(views), longestRead)
		reply, err := list.run(ctx, q, args)
		if err != nil {
			return reply, err
		}
		views, cursor = append(views, reply.Requests...), reply.Next
		if len(reply.Requests) < args.Limit {
			scanned, searched = scanned+max(reply.Scanned, 1), searched+reply.Searched
		}
		if whole && cursor == "" {
			reply.Total, reply.Exact = len(views), true
		}
		if cursor == "" || len(views) == limit || reply.Large || scanned >= longestScan || searched >= longestSearch {
			reply.Requests = views
			return reply, nil
		}
	}
}

func refuseCursor(cursor string) error {
	return refuse(ErrInvalid, "%q is not a cursor; use the \"next\" of the page before", cursor)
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
	states := []string{Waiting, Starting, Pending, Claimed, Stopping, Asleep, Released, Completed, Failed}
	reply, err := countsScript.run(ctx, q, countsArgs{States: states, Templates: templates})
	if err != nil {
		return Counts{}, err
	}
	counts := Counts{ByState: map[string]int{}, Waiting: map[string]int{}, Live: map[string]int{}}
	for _, state := range states {
		counts.ByState[state] = reply[state]
	}
	for _, template := range templates {
		counts.Waiting[template], counts.Live[template] = reply["waiting:"+template], reply["live:"+template]
	}
	return counts, nil
}
