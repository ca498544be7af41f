package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// ownerQuota keeps one client from filling the Redis that holds the waiting list.
const ownerQuota = 10_000

// ErrQuota refuses an entry of an owner who has too many.
var ErrQuota = fmt.Errorf("an owner may have %d registry entries; remove some, or give them a time to live", ownerQuota)

// Fact is an entry to be written.
type Fact struct {
	Path string
	// Value is optional. Ranges find a number, and areas {"lat": …, "lon": …}.
	Value json.RawMessage
	// TTL is zero for an entry that stays until it is removed.
	TTL time.Duration
}

// Set writes entries of one subject, all or none. Writing an entry again renews
// its timestamp and replaces its time to live.
func (s *Store) Set(ctx context.Context, subject Subject, facts ...Fact) ([]Entry, error) {
	facts, err := checkFacts(facts)
	if err != nil {
		return nil, err
	}
	for _, fact := range facts {
		if err := checkUnreserved(fact.Path); err != nil {
			return nil, err
		}
	}
	now, _, err := s.write(ctx, subject, "write", nil, facts)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(facts))
	for i, fact := range facts {
		entries[i] = Entry{Subject: subject, Path: fact.Path, Value: fact.Value, UpdatedAt: now}
		if fact.TTL > 0 {
			entries[i].ExpiresAt = now.Add(fact.TTL.Truncate(time.Millisecond))
		}
	}
	return entries, nil
}

// Remove deletes a subject's entries at or below a path, and counts them.
func (s *Store) Remove(ctx context.Context, subject Subject, path string) (int, error) {
	path, err := checkPath(path)
	if err != nil {
		return 0, err
	}
	if err := checkUnreserved(path); err != nil {
		return 0, err
	}
	_, removed, err := s.write(ctx, subject, "write", []string{path}, nil)
	return removed, err
}

// Mirror makes facts the subject's only entries under the given roots, but for any
// that its owner wrote. It is
// for what Usher copies from elsewhere: it may write under the reserved roots,
// and it leaves an unchanged entry untouched, so repeating it wakes nobody.
func (s *Store) Mirror(ctx context.Context, subject Subject, roots []string, facts []Fact) error {
	facts, err := checkFacts(facts)
	if err != nil {
		return err
	}
	_, _, err = s.write(ctx, subject, "mirror", roots, facts)
	return err
}

func checkFacts(facts []Fact) ([]Fact, error) {
	checked := make([]Fact, len(facts))
	for i, fact := range facts {
		var err error
		if checked[i], err = fact.checked(); err != nil {
			return nil, err
		}
	}
	return checked, nil
}

func (s *Store) write(ctx context.Context, subject Subject, mode string, prefixes []string, facts []Fact) (now time.Time, removed int, err error) {
	if err := checkSubject(subject); err != nil {
		return now, 0, err
	}
	args := []any{subject.encode(), mode, ownerQuota, len(prefixes)}
	for _, prefix := range prefixes {
		args = append(args, prefix)
	}
	for _, fact := range facts {
		args = append(args, fact.Path, fact.TTL.Milliseconds(), rankOf(fact.Value), string(fact.Value))
	}
	reply, err := writeScript.Run(ctx, s.client, s.keys.all(), args...).Int64Slice()
	if err != nil {
		return now, 0, fmt.Errorf("writing to the registry: %w", err)
	}
	if len(reply) == 0 {
		return now, 0, ErrQuota
	}
	s.sawChange(reply[2])
	return time.UnixMilli(reply[0]).UTC(), int(reply[1]), nil
}
