package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
)

// The API here is a fake that stands in only for a month of history, in which two teams held steady amounts.
func TestUsageIsPlottedAsMeansWithAFewCalls(t *testing.T) {
	calls := 0
	steady := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer any = auth.Anonymous()
		switch r.URL.Path {
		case "/teams/vision":
			answer = wire.TeamStatus{Name: "vision", Team: wire.Team{Limit: wire.Quota{Devices: map[string]int{"gpu": 0}}}}
		case "/usage":
			calls++
			from, _ := time.Parse(time.RFC3339, r.FormValue("from"))
			to, _ := time.Parse(time.RFC3339, r.FormValue("to"))
			seconds := to.Sub(from).Seconds()
			answer = wire.Usage{From: from, To: to, By: "team", Items: []wire.UsageRow{
				{Team: "speech", CPUSeconds: 500 * seconds}, {Team: "vision", CPUSeconds: 2000 * seconds},
			}}
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
	for _, p := range periods {
		for path, wanted := range map[string][]string{"/ui/teams/vision": {"highest 2,000 MHz", "No guarantee, limit 0"}, "/ui/usage": {"highest 2,500 MHz"}} {
			calls = 0
			got := httptest.NewRecorder()
			Wrap(steady, Options{}).ServeHTTP(got, httptest.NewRequest(http.MethodGet, path+"?period="+p.Name, nil))
			for _, want := range wanted {
				if !strings.Contains(got.Body.String(), want) {
					t.Errorf("%s for the last %s lacks %q: %s", path, p.Name, want, got.Body)
				}
			}
			if calls > 13 {
				t.Errorf("%s for the last %s made %d calls", path, p.Name, calls)
			}
		}
	}
}

func TestOnlyNothingIsRoughlyZero(t *testing.T) {
	for amount, want := range map[float64]string{0: "0", 0.00041666: "0.000417", 1.5: "1.5", 99.99: "100", 1234.5: "1,235"} {
		if got := roughly(amount); got != want {
			t.Errorf("%v is written %q, want %q", amount, got, want)
		}
	}
}
