package registry

import (
	"context"
	"slices"
	"time"

	"github.com/usherq/usher/internal/registry/query"
)

// readBatch is how many subjects one script reads.
const readBatch = 100

// FindOptions say where to look and which page to return.
type FindOptions struct {
	View View
	// Limit is the most keys to return; zero is all of them.
	Limit int
	// Cursor is the Next of the page before.
	Cursor string
}

// Match is a key that a query selects, with its entries that meet a term.
type Match struct {
	Subject
	Entries []Entry `json:"entries"`
}

// Page is some matches, in the order of their owners and keys.
type Page struct {
	Items []Match `json:"items"`
	Next  string  `json:"next" doc:"The cursor of the next page; empty on the last"`
}

// Find returns the keys that a query selects. The index only proposes
// candidates; each is then judged by its entries as they are at one instant.
func (s *Store) Find(ctx context.Context, expr query.Expr, options FindOptions) (Page, error) {
	subjects, err := s.candidates(ctx, expr, options.View)
	if err != nil {
		return Page{}, err
	}
	start, _ := slices.BinarySearch(subjects, options.Cursor)
	prefixes := prefixesOf(expr)
	page := Page{Items: []Match{}}
	for batch := range slices.Chunk(subjects[start:], readBatch) {
		entries, now, err := s.read(ctx, batch, prefixes)
		if err != nil {
			return Page{}, err
		}
		for _, encoded := range batch {
			subject := decodeSubject(encoded)
			evidence, selected := judge(expr, entries[subject], now)
			if !selected {
				continue
			}
			if options.Limit > 0 && len(page.Items) == options.Limit {
				page.Next = encoded
				return page, nil
			}
			page.Items = append(page.Items, Match{Subject: subject, Entries: evidence})
		}
	}
	return page, nil
}

// prefixesOf lists what must be read to judge a key, with no overlap.
func prefixesOf(expr query.Expr) []string {
	if expr.Holds(func(query.Term) bool { return false }) {
		// It would select a key with no entries, so see that the key has some.
		return []string{""}
	}
	var paths, prefixes []string
	for _, term := range expr.Terms() {
		paths = append(paths, term.Path)
	}
	slices.Sort(paths)
	for _, path := range paths {
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return query.Under(path, prefix) }) {
			prefixes = append(prefixes, path)
		}
	}
	return prefixes
}

func judge(expr query.Expr, entries []Entry, now time.Time) (evidence []Entry, selected bool) {
	met := func(term query.Term) bool {
		return slices.ContainsFunc(entries, func(e Entry) bool { return e.meets(term, now) })
	}
	if len(entries) == 0 || !expr.Holds(met) {
		return nil, false
	}
	terms := expr.Terms()
	return slices.DeleteFunc(entries, func(e Entry) bool {
		return !slices.ContainsFunc(terms, func(term query.Term) bool { return e.meets(term, now) })
	}), true
}
