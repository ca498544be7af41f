//go:build programs

package e2e

import "testing"

func TestGuideToSharingLendsAGuaranteeAndTakesItBack(t *testing.T) {
	t.Parallel()
	g := startGuide(t, "docs/guides/sharing.md")
	g.sh.Run(g.Take("export ANA") + g.Take("--guaranteed") + g.Take("--name first"))
	g.sh.ComesToShow(g.Take("usher status second"), g.Take("may borrow"))

	g.sh.Run(g.TakeBefore("usher team\n"))
	g.sh.ComesToShow(g.Take("usher team\n"), g.Take("HOLDS"))
	g.sh.Run(g.Take("--name mine"))
	g.sh.ComesToShow(g.Take("usher status extra"), g.Take("Preempted"))

	g.sh.Run(g.Take("--limit"))
	g.sh.ComesToShow(g.Take("usher queue\n"), g.Take("400 of its 400"))
	g.sh.Shows(g.Take("usher usage"), g.Take("MB-HOURS"))
	g.sh.Shows(g.Take("--csv"), g.Take("wait_seconds"))

	g.PointNomad()
	g.sh.Run(g.Take("nomad job run"))
	g.sh.ComesToShow(g.Take("queue capacity"), g.Take("OTHER"))
}
