package plan

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheChartShowsValuesOrderAndFallBacks(t *testing.T) {
	got := Mermaid(templateOf(t, `
		stage "balancer" "front" { to = stage.web.services.http }
		stage "secret" "end" { after = [stage.front] }
		stage "secret" "spare" { on_failure_of = [stage.web] }`, webJob("")))
	const want = `flowchart TD
    s1["web (job)"]
    s2["front (balancer)"]
    s3["end (secret)"]
    s4["spare (secret)"]
    s1 -->|"services.http"| s2
    s2 --> s3
    s1 -.->|"on failure"| s4
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
