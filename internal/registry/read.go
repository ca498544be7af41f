package registry

import (
	"context"
	"fmt"
	"time"
)

// Entries lists a subject's entries at or below a prefix, which may be empty.
func (s *Store) Entries(ctx context.Context, subject Subject, prefix string) ([]Entry, error) {
	if err := checkSubject(subject); err != nil {
		return nil, err
	}
	prefix, err := checkPrefix(prefix)
	if err != nil {
		return nil, err
	}
	entries, _, err := s.read(ctx, []string{subject.encode()}, []string{prefix})
	return entries[subject], err
}

// read returns the live entries under the prefixes, and Redis's time.
func (s *Store) read(ctx context.Context, subjects, prefixes []string) (map[Subject][]Entry, time.Time, error) {
	args := []any{len(prefixes)}
	for _, prefix := range prefixes {
		args = append(args, prefix)
	}
	for _, subject := range subjects {
		args = append(args, subject)
	}
	reply, err := readScript.Run(ctx, s.client, s.keys.all(), args...).StringSlice()
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("reading the registry: %w", err)
	}
	now := decodeTime(reply[0])
	entries := make(map[Subject][]Entry, len(subjects))
	for i := 1; i+1 < len(reply); i += 2 {
		entry, err := decodeEntry(reply[i], reply[i+1])
		if err != nil {
			return nil, now, err
		}
		// An entry is gone the moment its time is up, whenever it is removed.
		if entry.lastsUntil(now) {
			entries[entry.Subject] = append(entries[entry.Subject], entry)
		}
	}
	return entries, now, nil
}

// Has reports whether a subject has any entry.
func (s *Store) Has(ctx context.Context, subject Subject) (bool, error) {
	all := subjectSpan(subject)
	count, err := s.client.ZLexCount(ctx, s.keys.index, all.min(), all.max()).Result()
	if err != nil {
		return false, fmt.Errorf("reading the registry's index: %w", err)
	}
	return count > 0, nil
}
