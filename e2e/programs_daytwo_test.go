//go:build programs

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestGuideToDayTwoKeepsAnAddressThroughARolloutAndADrain(t *testing.T) {
	t.Parallel()
	g := startGuide(t, "docs/guides/day-two.md")
	g.PointNomad()
	tab := pick(t, g.sh.Run(g.Take("--name one")), `url = (\S+)`)
	signGuestbook(t, tab, "my entry")

	g.sh.Run(g.Take("template pull"))
	g.sh.Edit("guestbook/web.nomad.hcl", "memory = 64", "memory = 96")
	g.sh.Shows(g.Take("--dry-run"), g.Take("would be moved"))
	g.sh.Shows(g.Take("--batch 1"), g.Take("is finished"))
	awaitGuestbook(t, tab, "Guestbook", "my entry")
	g.sh.Run(g.Take("rollout undo"))
	if r := g.u.Get("one"); r.Revision != 1 {
		t.Errorf("after the undo the request is %s", r)
	}

	g.sh.Run(g.Take("-enable"))
	g.sh.ComesToShow(g.Take("usher status one"), g.Take("degraded"))
	g.sh.Run(g.Take("--name three"))
	g.sh.ComesToShow(g.Take("/metrics"), g.Take("usher_waiting_cpu_mhz"))
	g.sh.Run(g.Take("-disable"))
	teststack.Eventually(t, "the old address serves an empty guestbook", func() bool {
		page := callRoute(t, http.MethodGet, tab, nil)
		return page.Status == http.StatusOK && !strings.Contains(page.Body, "my entry")
	})
	g.sh.ComesToShow("usher status one --timeline\n", "… notice … without the local data …")

	g.sh.Shows(g.Take("usher backup"), g.Take("Wrote"), "REDIS-URL", pick(t, g.welcome, `Redis +(redis\S+)`))
}
