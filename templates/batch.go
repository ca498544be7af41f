package templates

import (
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.IsBatch = func(t any) bool { return t.(*Template).isBatch() }
}

// isBatch reports whether there are job files, and each says in so many words that it is a batch.
func (t *Template) isBatch() bool {
	return slices.ContainsFunc(t.Stages, func(s *Stage) bool { return s.job != nil && !s.onRelease }) &&
		!slices.ContainsFunc(t.Stages, func(s *Stage) bool { return s.job != nil && !s.job.batch })
}

// warnOfLease points the author of a batch from the limit that does nothing to the one that does.
func (b *builder) warnOfLease(warnings *problems) {
	if b.t.Lease.Max > 0 && b.t.Lease.TimeLimit == 0 && b.t.isBatch() {
		warnings.add(b.t.merged.find("lease", "").body.field("max").at,
			"max counts from the claim, and a batch is never claimed; set time_limit to bound its run")
	}
}
