package templates

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// The actions in a template's log.
const (
	ActionPush     = "push"
	ActionRollback = "rollback"
	ActionTag      = "tag"
	ActionUntag    = "untag"
	ActionRetract  = "retract"
)

// Entry is one line of a template's log.
type Entry struct {
	Action string    `json:"action"`
	Time   time.Time `json:"time,omitzero"`
	Author string    `json:"author,omitempty"`
	// Message is the reason, for a retraction.
	Message string `json:"message,omitempty"`
	// Revision is the one that was made, tagged or retracted.
	Revision int    `json:"revision,omitempty"`
	Tag      string `json:"tag,omitempty"`
	// From is the revision that a tag left, or that a rollback copied.
	From int `json:"from,omitempty"`
	// Replacement is the revision that took a retracted one's tags.
	Replacement int `json:"replacement,omitempty"`
}

// Revision describes one push.
type Revision struct {
	Name     string    `json:"name"`
	Revision int       `json:"revision"`
	Author   string    `json:"author,omitempty"`
	Time     time.Time `json:"time"`
	Message  string    `json:"message,omitempty"`
	Tags     []string  `json:"tags,omitempty"`
	Imports  []string  `json:"imports,omitempty"`
	// Retracted is the reason, if the revision is retracted.
	Retracted string `json:"retracted,omitempty"`
}

func decodeEntry(text string) (Entry, error) {
	var stored struct {
		Entry
		UnixMS int64 `json:"unix_ms,string"`
	}
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return Entry{}, fmt.Errorf("read a template's log: %w", err)
	}
	stored.Time = time.UnixMilli(stored.UnixMS).UTC()
	return stored.Entry, nil
}

func (e Entry) revision(name string) Revision {
	return Revision{Name: name, Revision: e.Revision, Author: e.Author, Time: e.Time, Message: e.Message}
}

// Log returns a template's pushes, tag moves and retractions, newest first. A
// limit of zero returns them all.
func (s *Store) Log(ctx context.Context, name string, limit int) ([]Entry, error) {
	if _, err := s.readIndex(ctx, name); err != nil {
		return nil, err
	}
	lines, err := s.client.LRange(ctx, s.keys.log(name), 0, int64(max(limit, 0))-1).Result()
	if err != nil {
		return nil, fmt.Errorf("read the log of template %s: %w", name, err)
	}
	entries := make([]Entry, len(lines))
	for i, line := range lines {
		if entries[i], err = decodeEntry(line); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// Revisions returns a template's revisions, newest first.
func (s *Store) Revisions(ctx context.Context, name string) ([]Revision, error) {
	ix, err := s.readIndex(ctx, name)
	if err != nil {
		return nil, err
	}
	numbers := slices.Sorted(maps.Keys(ix.imports))
	slices.Reverse(numbers)
	return s.revisions(ctx, ix, numbers...)
}

// Revision describes the revision that a reference names.
func (s *Store) Revision(ctx context.Context, ref string) (Revision, error) {
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return Revision{}, err
	}
	ix, err := s.readIndex(ctx, found[0].pin.Name)
	if err != nil {
		return Revision{}, err
	}
	revisions, err := s.revisions(ctx, ix, found[0].pin.Revision)
	if err != nil {
		return Revision{}, err
	}
	return revisions[0], nil
}

func (s *Store) revisions(ctx context.Context, ix index, numbers ...int) ([]Revision, error) {
	fields := make([]string, len(numbers))
	for i, number := range numbers {
		fields[i] = strconv.Itoa(number)
	}
	pushes, err := s.client.HMGet(ctx, s.keys.pushes(ix.name), fields...).Result()
	if err != nil {
		return nil, fmt.Errorf("read the revisions of template %s: %w", ix.name, err)
	}
	revisions := make([]Revision, len(numbers))
	for i, number := range numbers {
		text, _ := pushes[i].(string)
		entry, err := decodeEntry(text)
		if err != nil {
			return nil, err
		}
		revision := entry.revision(ix.name)
		revision.Tags, revision.Imports, revision.Retracted = ix.tagsOf(number), ix.imports[number], ix.retracted[number]
		revisions[i] = revision
	}
	return revisions, nil
}
