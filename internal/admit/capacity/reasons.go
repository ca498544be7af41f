package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
)

const (
	StrictOrder = "the order is strict, and an earlier request is waiting for room"
)

// ExplainShortage says what a request lacks just now.
func ExplainShortage(m *Misfit) string {
	words := describeLack(m)
	switch whole := m.needs.sum(m.short); {
	case whole > m.want && m.short != Allocations:
		return fmt.Sprintf("needs %s in all, of which stage %q %s%s", m.short.quantity(whole), m.stage, words, afterTheRest(m))
	case m.first:
		return words
	}
	return fmt.Sprintf("stage %q %s%s", m.stage, words, afterTheRest(m))
}

func afterTheRest(m *Misfit) string {
	if m.first {
		return ""
	}
	return " once the rest is placed"
}

func describeLack(m *Misfit) (words string) {
	switch {
	case m.short == "":
		words = fmt.Sprintf("needs %s of its own for group %q", plural(m.demand.Count, "node"), m.demand.Group)
	case m.short.isPort():
		words = fmt.Sprintf("needs static %s, which is taken on every node that has room", m.short)
	case m.short.isVolume():
		words = fmt.Sprintf("needs volume %q, which takes one writer at a time and is in use", m.short.volumeName())
	case m.short == Allocations:
		words = "every node runs as many allocations as it may"
	default:
		words = fmt.Sprintf("needs %s; the largest free slot is %s", m.short.quantity(m.want), m.short.quantity(m.most)) + besideVolume(m)
	}
	return words
}

// besideVolume says so if only one node was in question.
func besideVolume(m *Misfit) string {
	if refs := (Footprint{Stages: []StageNeeds{{Groups: []jobs.Demand{*m.demand}}}}).Refs(); len(refs) > 0 && !m.anywhere {
		return fmt.Sprintf(" on the node of volume %q", refs[0].Stage)
	}
	return ""
}

// ExplainKept explains a misfit that is due only to what is being kept.
func ExplainKept(m *Misfit) string {
	if m.short.isVolume() {
		return fmt.Sprintf("volume %q is being kept for an earlier request", m.short.volumeName())
	}
	return "the room it needs is being kept for an earlier request"
}

// ExplainNeverFits explains a misfit in the empty cluster.
func ExplainNeverFits(m *Misfit, matcher *matcher) failure.Failure {
	var f *failure.Failure
	switch match := matcher.Match(m.demand); {
	case matcher.count == 0:
		f = failure.New(failure.NoMatchingNode, "no node can run it: the cluster has no client nodes")
	case len(match.Nodes) == 0:
		f = failure.New(failure.NoMatchingNode, "no node can run it: %s", listRefusals(match.refusals))
	case m.short == "":
		f = failure.New(failure.NoMatchingNode, "no node can run all of it: constraint distinct_hosts needs more than the %s that group %q may use",
			plural(len(match.Nodes), "node"), m.demand.Group)
	case m.short.isPort():
		f = failure.New(failure.NoRoom, "no node could ever hold it: static %s is reserved, or needed more often than there are nodes", m.short)
	case m.short.isVolume():
		f = failure.New(failure.NoRoom, "the cluster could never hold all of it: volume %q takes one writer at a time, and group %q would be a second",
			m.short.volumeName(), m.demand.Group)
	case m.first:
		f = failure.New(failure.NoRoom, "no node could ever hold it: it needs %s and the largest has %s%s",
			m.short.quantity(m.want), m.short.quantity(m.most), besideVolume(m))
	default:
		f = failure.New(failure.NoRoom, "the cluster could never hold all of it: group %q needs %s, and beside the rest at most %s would be left on a node",
			m.demand.Group, m.short.quantity(m.want), m.short.quantity(m.most))
	}
	f.Stage = m.stage
	return *f
}

// listRefusals lists the commonest reasons for which nodes do not match.
func listRefusals(counts map[string]int) string {
	const shown = 3
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), strings.Compare(a, b))
	})
	reasons = reasons[:min(len(reasons), shown)]
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%s (%s)", reason, plural(counts[reason], "node"))
	}
	return strings.Join(reasons, ", ")
}
