package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
)

const waitingItsTurn = "waiting for its turn"

// shortage says what a request lacks just now.
func shortage(m *misfit) string {
	var words string
	switch {
	case m.short == "":
		words = fmt.Sprintf("needs %s of its own for group %q", plural(m.demand.Count, "node"), m.demand.Group)
	case m.short.isPort():
		words = fmt.Sprintf("needs static %s, which is taken on every node that has room", m.short)
	case m.short == allocations:
		words = "every node runs as many allocations as it may"
	default:
		words = fmt.Sprintf("needs %s; the largest free slot is %s", m.short.quantity(m.want), m.short.quantity(m.most))
	}
	if m.first {
		return words
	}
	return fmt.Sprintf("stage %q %s once the rest is placed", m.stage, words)
}

// hopeless explains a misfit in the empty cluster.
func hopeless(m *misfit, matcher *matcher) failure.Failure {
	var f *failure.Failure
	switch match := matcher.match(m.demand); {
	case len(matcher.nodes) == 0:
		f = failure.New(failure.NoMatchingNode, "no node can run it: the cluster has no client nodes")
	case len(match.nodes) == 0:
		f = failure.New(failure.NoMatchingNode, "no node can run it: %s", refusals(match.refusals))
	case m.short == "":
		f = failure.New(failure.NoMatchingNode, "no node can run all of it: constraint distinct_hosts needs more than the %s that group %q may use",
			plural(len(match.nodes), "node"), m.demand.Group)
	case m.short.isPort():
		f = failure.New(failure.NoRoom, "no node could ever hold it: static %s is reserved, or needed more often than there are nodes", m.short)
	case m.first:
		f = failure.New(failure.NoRoom, "no node could ever hold it: it needs %s and the largest has %s",
			m.short.quantity(m.want), m.short.quantity(m.most))
	default:
		f = failure.New(failure.NoRoom, "the cluster could never hold all of it: group %q needs %s, and beside the rest at most %s would be left on a node",
			m.demand.Group, m.short.quantity(m.want), m.short.quantity(m.most))
	}
	f.Stage = m.stage
	return *f
}

// refusals lists the commonest reasons for which nodes do not match.
func refusals(counts map[string]int) string {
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

// duration writes 10m where Go writes 10m0s.
func duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
