package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/registry/query"
)

// scanBatch bounds one read of the index, so a broad query never stalls Redis.
const scanBatch = 2000

// Subjects lists everyone's keys that have an entry under a prefix, expired or
// not, without reading the entries.
func (s *Store) Subjects(ctx context.Context, prefix string) ([]Subject, error) {
	encoded, err := s.candidates(ctx, query.Term{Path: prefix}, View{All: true})
	subjects := make([]Subject, len(encoded))
	for i := range encoded {
		subjects[i] = decodeSubject(encoded[i])
	}
	return subjects, err
}

// candidates returns, in order, subjects among which is every match of expr.
func (s *Store) candidates(ctx context.Context, expr query.Expr, view View) ([]string, error) {
	spans, err := s.narrow(ctx, expr, view)
	if err != nil {
		return nil, err
	}
	var subjects []string
	for len(spans) > 0 {
		var found []string
		if found, spans, err = s.scan(ctx, spans); err != nil {
			return nil, err
		}
		subjects = append(subjects, found...)
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), nil
}

// narrow picks the spans to read. A union needs those of all its operands, an
// intersection only those of its smallest, and a negation the whole view.
func (s *Store) narrow(ctx context.Context, expr query.Expr, view View) ([]span, error) {
	switch expr := expr.(type) {
	case query.Term:
		return spansOf(expr, view), nil
	case query.Or:
		choices, err := s.narrowEach(ctx, expr, view)
		return slices.Concat(choices...), err
	case query.And:
		choices, err := s.narrowEach(ctx, expr, view)
		if err != nil {
			return nil, err
		}
		return s.smallest(ctx, choices)
	default:
		return spansOf(query.Term{}, view), nil
	}
}

func (s *Store) narrowEach(ctx context.Context, operands []query.Expr, view View) ([][]span, error) {
	choices := make([][]span, len(operands))
	for i, operand := range operands {
		var err error
		if choices[i], err = s.narrow(ctx, operand, view); err != nil {
			return nil, err
		}
	}
	return choices, nil
}

// smallest counts each choice, which takes logarithmic time whatever its size.
func (s *Store) smallest(ctx context.Context, choices [][]span) ([]span, error) {
	pipe := s.client.Pipeline()
	counts := make([][]*redis.IntCmd, len(choices))
	for i, spans := range choices {
		for _, span := range spans {
			counts[i] = append(counts[i], pipe.ZLexCount(ctx, s.keys.index, span.min(), span.max()))
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("counting in the registry's index: %w", err)
	}
	sizes := make([]int64, len(choices))
	for i := range counts {
		for _, count := range counts[i] {
			sizes[i] += count.Val()
		}
	}
	return choices[slices.Index(sizes, slices.Min(sizes))], nil
}

// scan reads a batch from each span, and returns what remains of them.
func (s *Store) scan(ctx context.Context, spans []span) (subjects []string, rest []span, err error) {
	pipe := s.client.Pipeline()
	replies := make([]*redis.StringSliceCmd, len(spans))
	for i, span := range spans {
		replies[i] = pipe.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: s.keys.index, ByLex: true, Start: span.min(), Stop: span.max(), Count: scanBatch,
		})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, nil, fmt.Errorf("reading the registry's index: %w", err)
	}
	for i, reply := range replies {
		pointers := reply.Val()
		for _, pointer := range pointers {
			subjects = append(subjects, pointer[strings.LastIndexByte(pointer, ' ')+1:])
		}
		if len(pointers) == scanBatch {
			rest = append(rest, span{first: pointers[scanBatch-1] + "\x00", last: spans[i].last})
		}
	}
	return subjects, rest, nil
}
