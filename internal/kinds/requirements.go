package kinds

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/registry/query"
)

// NodeFinder lists, in order, the nodes that meet a requirement. It is a
// *registry.Nodes, which says how the three ways to ask differ.
type NodeFinder interface {
	Matching(ctx context.Context, requirement string) ([]string, error)
	Recent(ctx context.Context, requirement string) ([]string, error)
	Follow(ctx context.Context, requirement string) ([]string, error)
}

// requirements is the part of a job stage's config that says where it may run.
type requirements struct {
	Require    []string `json:"require"`
	Prefer     []string `json:"prefer"`
	OnMismatch string   `json:"on_mismatch"`

	nodes NodeFinder
}

func (r requirements) check() *failure.Failure {
	for i, text := range slices.Concat(r.Require, r.Prefer) {
		if _, err := query.Parse(text); err != nil {
			field := "require"
			if i >= len(r.Require) {
				field = "prefer"
			}
			return failure.New(failure.InvalidConfig, "%s %.200q: %v", field, text, err)
		}
	}
	return nil
}

// matches is the nodes that meet each requirement, and those that meet all.
type matches struct {
	texts []string
	each  [][]string
	all   []string
}

func (r requirements) match(ctx context.Context, find func(context.Context, string) ([]string, error)) (matches, error) {
	m := matches{texts: r.Require}
	for i, text := range r.Require {
		nodes, err := find(ctx, text)
		if err != nil {
			return m, fmt.Errorf("find the nodes for %q: %w", text, err)
		}
		if m.each = append(m.each, nodes); i > 0 {
			nodes = among(nodes, m.all)
		}
		m.all = nodes
	}
	return m, nil
}

// preferred lists, for each preference that some allowed node meets, those nodes.
func (r requirements) preferred(ctx context.Context, allowed []string) ([][]string, error) {
	var preferred [][]string
	for _, text := range r.Prefer {
		nodes, err := r.nodes.Matching(ctx, text)
		if err != nil {
			return nil, fmt.Errorf("find the nodes for %q: %w", text, err)
		}
		if len(r.Require) > 0 {
			nodes = among(nodes, allowed)
		}
		if len(nodes) > 0 {
			preferred = append(preferred, nodes)
		}
	}
	return preferred, nil
}

// failure names what no node meets, or is nil.
func (m matches) failure() *failure.Failure {
	if len(m.texts) == 0 || len(m.all) > 0 {
		return nil
	}
	quoted := make([]string, len(m.texts))
	for i, text := range m.texts {
		if quoted[i] = strconv.Quote(text); len(m.each[i]) == 0 {
			return failure.New(failure.NoMatchingNode, "no node meets the requirement %q", text)
		}
	}
	return failure.New(failure.NoMatchingNode, "no one node meets all of the requirements %s", strings.Join(quoted, ", "))
}

// mismatch names the first requirement that each of the nodes fails.
func (m matches) mismatch(nodes []string) string {
	sentences := make([]string, len(nodes))
	for i, node := range nodes {
		failed := slices.IndexFunc(m.each, func(meeting []string) bool { return !slices.Contains(meeting, node) })
		sentences[i] = fmt.Sprintf("node %s no longer meets the requirement %q", node, m.texts[failed])
	}
	return strings.Join(sentences, "; ")
}

// among returns the nodes that are in sorted, and without those that are not.
func among(nodes, sorted []string) []string   { return sift(nodes, sorted, true) }
func without(nodes, sorted []string) []string { return sift(nodes, sorted, false) }

func sift(nodes, sorted []string, present bool) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		_, found := slices.BinarySearch(sorted, node)
		return found != present
	})
}
