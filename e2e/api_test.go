package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// wordTemplate is claimed without anything running in Nomad.
var wordTemplate = map[string]string{"usher.hcl": `template "word" {}

input "word" {
  type = string
}

input "times" {
  type    = number
  default = 1
}

stage "secret" "key" {}

output "word" {
  value = input.word
}

output "key" {
  value = stage.key.current
}
`}

func TestBadInputIsRefusedByNameAndRedisAwayIs503(t *testing.T) {
	t.Parallel()
	stack := teststack.Shared(t)
	redis := teststack.Proxy(t, stack.RedisURL)
	u := startUsher(t, usherOptions{Redis: redis.URL})
	u.Push("word", wordTemplate)

	for _, bad := range []struct {
		body   string
		status int
		names  string
	}{
		{`{"template": word}`, 400, "line 1, column 14"},
		{`{"template":"wrod"}`, 422, `"field":"template"`},
		{`{"template":"word"}`, 422, `"field":"inputs.word"`},
		{`{"template":"word","inputs":{"word":"a","tims":2}}`, 422, `did you mean \"times\"`},
		{`{"template":"word","inputs":{"word":"a","times":"many"}}`, 422, `"field":"inputs.times"`},
		{`{"template":"word","inputs":{"word":"` + strings.Repeat("a", 1<<20) + `"}}`, 413, "1 MiB"},
	} {
		got := u.Call(http.MethodPost, "/job", bad.body).Want(bad.status)
		if !strings.Contains(got.Body, bad.names) || got.Header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("%.80s: got %s as %s, want it to name %s", bad.body, got.Body, got.Header.Get("Content-Type"), bad.names)
		}
	}
	broken := writeFiles(t, map[string]string{"usher.hcl": "template \"x\" {}\n\noutput \"a\" { value = input.nope }\n"})
	if got := u.CLI("template", "push", broken); got.Code == 0 || !strings.Contains(got.Stderr, "usher.hcl:3") {
		t.Errorf("pushing a broken template gave %+v", got)
	}

	const good = `{"template":"word","inputs":{"word":"a","times":"3"}}`
	redis.Down()
	if got := u.Call(http.MethodPost, "/job", good).Want(503); got.Header.Get("Retry-After") == "" || !strings.Contains(got.Body, "Redis") {
		t.Errorf("with Redis away: %v %s", got.Header, got.Body)
	}
	if got := u.Call(http.MethodGet, "/readyz", nil).Want(503); !strings.Contains(got.Body, `"redis":"away"`) {
		t.Errorf("/readyz says %s", got.Body)
	}
	redis.Up()
	teststack.Eventually(t, "Redis is back", func() bool { return u.Call(http.MethodGet, "/job", nil).Status == 200 })

	r := u.Call(http.MethodPost, "/job?wait=2m", good, "Content-Type", "application/x-www-form-urlencoded").Want(202).Request()
	if r.State != "claimed" || r.Output("key") != "(sensitive)" {
		t.Errorf("POST with ?wait gave %s", r)
	}
	if key := u.Get(r.ID + "?reveal=true").Output("key"); key == "" || key == "(sensitive)" {
		t.Errorf("?reveal=true gave the key %q", key)
	}
	if list := u.Call(http.MethodGet, "/job", nil).OK().Body; !strings.Contains(list, `"total":1,`) {
		t.Errorf("a refused request was stored: %s", list)
	}
}
