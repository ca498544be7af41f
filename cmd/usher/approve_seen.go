package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

// shownTasks is what usher approvals last showed to one person, kept for the command that decides.
type shownTasks struct {
	// path is empty if there is nowhere to keep them.
	path string
	// byRequest has each task's Seen, by the task's ID.
	byRequest map[string]map[string]string
}

func loadShownTasks(ctx context.Context, a *app) (*shownTasks, error) {
	caller, err := callerName(ctx, a)
	if err != nil {
		return nil, err
	}
	shown := &shownTasks{byRequest: map[string]map[string]string{}}
	if folder, err := os.UserCacheDir(); err == nil {
		whose := sha256.Sum256([]byte(strings.Join(a.client.Addrs(), ",") + "\n" + caller))
		shown.path = filepath.Join(folder, "usher", "approvals", fmt.Sprintf("%x.json", whose[:12]))
	}
	var kept map[string]map[string]string
	if text, err := os.ReadFile(shown.path); err == nil && json.Unmarshal(text, &kept) == nil {
		maps.Copy(shown.byRequest, kept)
	}
	return shown, nil
}

func (s *shownTasks) save() error {
	if len(s.byRequest) == 0 {
		return os.RemoveAll(s.path)
	}
	text, _ := json.Marshal(s.byRequest) // It is all text.
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.path, text, 0o600)
}

// seenOf gives, by request, what stands for its open tasks as they are.
func seenOf(tasks []wire.Approval) map[string]map[string]string {
	seen := map[string]map[string]string{}
	for _, task := range tasks {
		if task.Seen == "" {
			continue
		}
		if seen[task.Request] == nil {
			seen[task.Request] = map[string]string{}
		}
		seen[task.Request][task.ID] = task.Seen
	}
	return seen
}

// noteShown keeps the tasks that have just been printed. A whole inbox replaces all that was kept.
func noteShown(ctx context.Context, a *app, tasks []wire.Approval, isWholeInbox bool) error {
	shown, err := loadShownTasks(ctx, a)
	if err != nil {
		return err
	}
	if isWholeInbox {
		clear(shown.byRequest)
	}
	maps.Copy(shown.byRequest, seenOf(tasks))
	if err := shown.save(); err != nil {
		a.note("warning: what you have read cannot be kept (%v), so give it to usher approve with --seen", err)
	}
	return nil
}

// seenBefore returns what the caller has read of a request's tasks. If that is nothing, it prints them now.
func (s *shownTasks) seenBefore(ctx context.Context, a *app, ref, owner string) ([]string, error) {
	var page wire.Approvals
	if err := a.client.Get(ctx, client.Path("approvals", ref), url.Values{"owner": {owner}}, &page); err != nil {
		return nil, err
	}
	open := slices.DeleteFunc(page.Items, func(task wire.Approval) bool { return len(task.Awaiting) == 0 })
	if len(open) == 0 {
		return nil, fmt.Errorf("request %s has no open task; usher approvals %[1]s shows its tasks", ref)
	}
	if seen := s.byRequest[open[0].Request]; len(seen) > 0 {
		return slices.Collect(maps.Values(seen)), nil
	}
	printTasks(&app{stdout: a.stderr, stderr: a.stderr}, open)
	return slices.Collect(maps.Values(seenOf(open)[open[0].Request])), nil
}

// forgetDecided drops the tasks that the caller is done with. What was read of the request's others still binds.
func (s *shownTasks) forgetDecided(tasks []wire.Approval) {
	for _, task := range tasks {
		seen := s.byRequest[task.Request]
		if task.CanDecide && seen[task.ID] != "" {
			seen[task.ID] = task.Seen // It has the caller's own values now.
			continue
		}
		if delete(seen, task.ID); len(seen) == 0 {
			delete(s.byRequest, task.Request)
		}
	}
	_ = s.save() // What stays is refused as out of date, which is safe.
}
