package doctor

import (
	"context"
	"maps"
	"slices"

	"github.com/usherq/usher/internal/store/kept"
)

// examineStore goes by what the replicas report. It only warns, since requests run and get their results without a store.
func examineStore(ctx context.Context, options Options) []Finding {
	const check = "store"
	if options.Store != nil {
		// A store that hangs must leave time to read the earlier reports, which will say so.
		hurried, cancel := context.WithTimeout(ctx, timeout/2)
		defer cancel()
		_ = options.Store.Report(hurried)
	}
	reports, _ := kept.Reports(ctx, options.Redis, options.Prefix) // Redis's own findings tell of an error.
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		report := reports[name]
		lacks := slices.DeleteFunc(report.Lacks, func(other string) bool { return reports[other].Store == "" })
		switch {
		case report.Error != "":
			return []Finding{found(Warn, check, "a replica cannot keep logs and files in %s: %s", report.Store, report.Error).
				advise("Free some room there, check its rights and credentials, or give usher serve another --store.")}
		case len(lacks) > 0:
			findings = []Finding{found(Warn, check, "%d of %d replicas do not see the %s of another, so logs and files that one keeps are missing at the next",
				len(lacks), len(reports), report.Store).advise("Give every replica the same --store: S3, or a folder that all of them mount.")}
		case findings == nil:
			findings = []Finding{found(OK, check, "every replica keeps logs and files in %s", report.Store)}
		}
	}
	return findings
}
