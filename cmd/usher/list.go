package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/usherq/usher/internal/api"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/queue"
)

const clearScreen = "\x1b[H\x1b[2J"

// selectionFlags picks requests, or their events.
type selectionFlags struct {
	owner, template string
	labels          []string
}

func (f *selectionFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.owner, "owner", "", "only this `owner`'s")
	flags.StringVar(&f.template, "template", "", "only those of this `template`")
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "only those with this label, as `name=value`; may be repeated")
}

func (f *selectionFlags) query() url.Values {
	return url.Values{"owner": {f.owner}, "template": {f.template}, "label": f.labels}
}

// listFlags shapes a table of requests.
type listFlags struct {
	selectionFlags
	state, cursor string
	limit         int
	watch         bool
}

func (f *listFlags) addTo(command *cobra.Command) {
	f.selectionFlags.addTo(command)
	flags := command.Flags()
	flags.StringVar(&f.state, "state", "", "only those in this `state`")
	flags.IntVar(&f.limit, "limit", 30, "how many to list, up to 500")
	flags.StringVar(&f.cursor, "cursor", "", "start after an earlier page, whose last line gives this `cursor`")
	flags.BoolVarP(&f.watch, "watch", "w", false, "keep the list up to date until Ctrl-C")
}

func (f *listFlags) query() url.Values {
	query := f.selectionFlags.query()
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
	if file, ok := a.stdout.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		fmt.Fprint(a.stdout, clearScreen+screen)
		return
	}
	fmt.Fprintln(a.stdout, screen)
}

func (f *listFlags) printRequests(ctx context.Context, a *app) error {
	query := f.query()
	query.Set("state", f.state)
	var page api.RequestPage
	if err := a.client.Get(ctx, "/job", query, &page); err != nil {
		return err
	}
	return a.show(page, func() {
		if page.Total == 0 {
			a.say("No requests.")
			return
		}
		rows := a.table("ID", "NAME", "OWNER", "TEMPLATE", "STATE", "AGE", "REASON")
		for _, r := range page.Items {
			rows.row(r.ID, r.Name, r.Owner, templateOf(&r), stateOf(&r), age(&r), clip(joinParts(": ", r.Stage, r.Reason)))
		}
		rows.flush()
		noteMore(a, page)
	})
}

func (f *listFlags) printWaitingList(ctx context.Context, a *app) error {
	var list api.WaitingList
	if err := a.client.Get(ctx, "/queue", f.query(), &list); err != nil {
		return err
	}
	return a.show(list, func() {
		if list.Total == 0 {
			a.say("No requests are waiting.")
		} else {
			rows := a.table("POSITION", "ID", "OWNER", "TEMPLATE", "PRIORITY", "AGE", "STARTS IN", "REASON")
			for _, r := range list.Items {
				rows.row(r.Position, r.ID, r.Owner, templateOf(&r), r.Priority, age(&r), estimate(r.ETASeconds), clip(r.Reason))
			}
			rows.flush()
			noteMore(a, list.RequestPage)
		}
		noteSummary(a, &list)
	})
}

func noteSummary(a *app, list *api.WaitingList) {
	var counts []string
	for _, state := range []string{queue.Waiting, queue.Starting, queue.Pending, queue.Claimed, queue.Stopping, queue.Failed} {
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

func noteMore(a *app, page api.RequestPage) {
	total := strconv.Itoa(page.Total)
	if page.Approximate {
		total = "at most " + total
	}
	if page.Next != "" {
		a.note("%d of %s. For the next page: --cursor=%s", len(page.Items), total, page.Next)
	}
}

func age(r *api.Request) string {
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
