package api

import (
	"slices"
	"testing"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/stack/teststack"
)

func newAuditedRig(t *testing.T) jobRig {
	r, redis := newJobRig(t), teststack.Redis(t)
	r.Audit, r.Registry = audit.New(redis, "{test}:", audit.Options{}), registry.NewStore(redis, "{test}:")
	return r
}

// auditOf writes what the log holds back, and returns the entries of an action.
func (r jobRig) auditOf(action string) []audit.Entry {
	r.t.Helper()
	r.Audit.Close()
	page, err := r.Audit.List(r.t.Context(), audit.Query{Action: action, Limit: 100})
	if err != nil {
		r.t.Fatal(err)
	}
	return page.Items
}

func TestEachRevealIsAuditedAndNoOtherRead(t *testing.T) {
	r := newAuditedRig(t)
	ana, root := r.signIn("ana"), r.signIn("root", "operator")
	id := r.call("POST", "/job?reveal=true", `{"template": "lab", "name": "mine", "inputs": {"password": "sesame"}}`, ana...).want(202, "sesame").request().ID
	r.call("GET", "/job/mine?reveal=true", "", ana...).want(200, "sesame")
	r.call("GET", "/job/mine", "", ana...).want(200)
	r.call("GET", "/job/"+id+"?reveal=true", "", root...).want(403)

	var got []string
	for _, entry := range r.auditOf("") {
		if got = append(got, entry.Action); entry.Who != "ana" || entry.Target != "/job/"+id || entry.From != "127.0.0.1" {
			t.Errorf("an entry is %+v", entry)
		}
	}
	if want := []string{"reveal-request", "reveal-request", "submit-request"}; !slices.Equal(got, want) {
		t.Errorf("the log has %q, want %q", got, want)
	}
}

func TestTheAuditLogHasASettingsValueButNotTheRegistrys(t *testing.T) {
	r := newAuditedRig(t)
	r.call("PUT", "/registry/values/db", `{"value": {"key": "hush"}, "ttl": "1h"}`).want(200)
	r.call("POST", "/registry/entries/db", `{"path": "key", "value": "hush"}`).want(200, "hush")
	r.call("PUT", "/queue/settings/owner_live", `{"value": "5"}`).want(200)
	for action, want := range map[string]string{"put-value": `ttl="1h" value=…`, "set-entry": `path="key" value=…`, "set-setting": `value="5"`} {
		if got := r.auditOf(action); len(got) != 1 || got[0].Detail != want {
			t.Errorf("%s is recorded as %+v, want %s", action, got, want)
		}
	}
}
