package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

const (
	clearScreen = "\x1b[H\x1b[2J"
	// longestPage is the most rows in a table, and mostPageCalls the most calls made to fill one.
	longestPage   = 500
	mostPageCalls = 100
)

// listFlags shapes a table of requests.
type listFlags struct {
	searchFlags
	state, cursor, array string
	limit                int
	watch                bool
}

func (f *listFlags) addTo(command *cobra.Command) {
	f.searchFlags.addTo(command)
	flags := command.Flags()
	flags.StringVar(&f.state, "state", "", "only those in this `state`")
	flags.IntVar(&f.limit, "limit", 30, "how many to list, up to 500")
	flags.StringVar(&f.cursor, "cursor", "", "start after an earlier page, whose last line gives this `cursor`")
	flags.BoolVarP(&f.watch, "watch", "w", false, "keep the list up to date until Ctrl-C")
}

func (f *listFlags) query() url.Values {
	query := f.searchFlags.query()
	query.Set("limit", strconv.Itoa(f.limit))
	query.Set("cursor", f.cursor)
	return query
}

// run prints once, or with --watch again whenever what it prints has changed.
func (f *listFlags) run(ctx context.Context, a *app, draw func(context.Context, *app) error) error {
	if !f.watch {
		return draw(ctx, a)
	}
	var shown string
	for {
		var screen bytes.Buffer
		offscreen := *a
		offscreen.stdout, offscreen.stderr = &screen, &screen
		err := draw(ctx, &offscreen)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && (shown == "" || !client.Temporary(err)):
			return err
		case err != nil:
			offscreen.note("%v", err)
		}
		if screen.String() != shown {
			shown = screen.String()
			a.redraw(shown)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

// redraw replaces what a terminal shows, and adds to anything else.
func (a *app) redraw(screen string) {
	if isConsole(a.stdout) {
		fmt.Fprint(a.stdout, clearScreen+screen)
		return
	}
	fmt.Fprintln(a.stdout, screen)
}

// fillPage reads on after a page that the server cut short, as it does when requests
// are large or few of them match.
func (f *listFlags) fillPage(ctx context.Context, a *app, path string, query url.Values, page *wire.RequestPage) error {
	limit := min(f.limit, longestPage)
	for calls := 1; page.Next != "" && len(page.Items) < limit && calls < mostPageCalls; calls++ {
		query.Set("cursor", page.Next)
		query.Set("limit", strconv.Itoa(limit-len(page.Items)))
		var more wire.RequestPage
		if err := a.client.Get(ctx, path, query, &more); err != nil {
			return err
		}
		page.Items, page.Next = append(page.Items, more.Items...), more.Next
	}
	if f.cursor == "" && page.Next == "" {
		page.Total, page.Approximate = len(page.Items), false
	}
	return nil
}

func (f *listFlags) printRequests(ctx context.Context, a *app) error {
	query := f.query()
	query.Set("state", f.state)
	query.Set("parent", f.array)
	var page wire.RequestPage
	if err := a.client.Get(ctx, "/job", query, &page); err != nil {
		return err
	}
	if err := f.fillPage(ctx, a, "/job", query, &page); err != nil {
		return err
	}
	return a.show(page, func() {
		if page.Total == 0 {
			a.say("No requests.")
			return
		}
		if f.array != "" {
			printMembers(a, page.Items)
			noteMore(a, page)
			return
		}
		rows := a.table("ID", "NAME", "OWNER", "TEMPLATE", "STATE", "AGE", "REASON")
		for _, r := range page.Items {
			rows.row(r.ID, r.Name, r.Owner, templateOf(&r), stateOf(&r), age(&r), clip(reasonOf(&r)))
		}
		rows.flush()
		noteMore(a, page)
	})
}

func (f *listFlags) printWaitingList(ctx context.Context, a *app) error {
	var list wire.WaitingList
	if err := a.client.Get(ctx, "/queue", f.query(), &list); err != nil {
		return err
	}
	if err := f.fillPage(ctx, a, "/queue", f.query(), &list.RequestPage); err != nil {
		return err
	}
	return a.show(list, func() {
		if list.Total == 0 {
			a.say("No requests are waiting.")
		} else {
			rows := a.table("POSITION", "ID", "OWNER", "TEMPLATE", "PRIORITY", "AGE", "STARTS IN", "REASON")
			for _, r := range list.Items {
				rows.row(r.Position, r.ID, r.Owner, templateOf(&r), r.Priority, age(&r), estimate(r.ETASeconds), clip(reasonOf(&r)))
			}
			rows.flush()
			noteMore(a, list.RequestPage)
		}
		noteSummary(a, &list)
	})
}

func noteSummary(a *app, list *wire.WaitingList) {
	var counts []string
	for _, state := range []string{queue.Waiting, queue.Starting, queue.Pending, queue.Claimed, queue.Stopping, queue.Asleep, queue.Failed} {
		if n := list.Counts[state]; n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", state))
		}
	}
	if len(counts) > 0 {
		a.note("In all: %s.", strings.Join(counts, ", "))
	}
	if list.Paused {
		a.note("The list is paused; usher queue resume starts it again.")
	}
	if len(list.PausedTemplates) > 0 {
		a.note("Paused templates: %s.", strings.Join(list.PausedTemplates, ", "))
	}
}

func noteMore(a *app, page wire.RequestPage) {
	total := strconv.Itoa(page.Total)
	if page.Approximate {
		total = "at most " + total
	}
	if page.Next != "" {
		a.note("%d of %s. For the next page: --cursor=%s", len(page.Items), total, page.Next)
	}
}

// reasonOf gives an array's counts too, and leaves out a reason that only repeats them.
func reasonOf(r *wire.Request) string {
	if r.Members != nil && (r.State == queue.Completed || r.Members.Failed > 0 && r.State == queue.Failed && !r.AdmittedAt.IsZero()) {
		return membersOf(r)
	}
	return joinParts(": ", membersOf(r), r.Stage, r.Reason)
}

func age(r *wire.Request) string {
	return estimate(new(int(time.Since(r.CreatedAt).Seconds())))
}

// clip keeps a long reason from wrapping a row. usher status has all of it.
func clip(text string) string {
	const longest = 100
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return text
}
