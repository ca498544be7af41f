//go:build programs

package e2e

import (
	"strings"
	"testing"
)

func TestGuideToPreviewsKeepsDataThroughSleepAndDropsItOnRelease(t *testing.T) {
	t.Parallel()
	g := startGuide(t, "docs/guides/previews.md")
	g.OpenProgramsToNobody()
	g.sh.Run(g.Take("--name db"))
	g.sh.Run(g.Take("export PR"))
	pushed, order, sleep, visit := g.Take("submit shop"), g.Take("teapots"), g.Take("usher sleep"), g.Take("curl")
	wantPage := func(when, commit string, migrations ...string) {
		t.Helper()
		want := "The shop at " + commit + "\nMigrated for " + strings.Join(migrations, "\nMigrated for ") + "\nOrder 1: two teapots\n"
		if page := g.sh.Run(visit); page != want {
			t.Fatalf("%s the page is\n%s\nwant\n%s", when, page, want)
		}
	}
	databases := func() string {
		return g.sh.Run(`db() { usher status db --output "$1" --reveal; }
			PGPASSWORD=$(db password) psql -XAt -h "$(db host)" -p "$(db port)" -U postgres -c 'SELECT datname FROM pg_database'`)
	}

	g.sh.Run(pushed + order)
	preview := g.u.Get("pr-42")
	g.sh.Shows(visit, g.Take("The shop at"))
	wantMention(t, databases(), "shop_"+preview.ID)

	g.sh.Run(sleep)
	wantPage("after a sleep", "9f2c1e0", "9f2c1e0")

	// The URL is not read again, so it must be the same.
	submit, _, _ := strings.Cut(pushed, "\n")
	g.u.Await(preview.ID, "claimed")
	g.sh.Run(submit)
	wantPage("after the same commit", "9f2c1e0", "9f2c1e0")
	g.sh.Run("export SHA=b7d41aa\n" + submit)
	wantPage("after a new commit", "b7d41aa", "9f2c1e0", "b7d41aa")

	g.sh.Edit("examples/previews/shop/web.nomad.hcl", "memory = 128", "memory = 192")
	wantMention(t, g.sh.Run(g.Take("usher rollout")), "is finished: 1 moved.")
	wantPage("after a rollout", "b7d41aa", "9f2c1e0", "b7d41aa")

	g.sh.Run(sleep + "export SHA=c03e5f1\n" + submit)
	wantPage("after a commit that came while it slept", "c03e5f1", "9f2c1e0", "b7d41aa", "c03e5f1")

	closed := g.Take("usher release")
	g.sh.Run(sleep + closed)
	g.u.Await(preview.ID, "released")
	if left := databases(); strings.Contains(left, "shop_") || !strings.Contains(left, "postgres") {
		t.Errorf("after the release the server has the databases\n%s", left)
	}
	g.sh.Run(closed + "export PR=43\n" + closed)
}
