package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// With no engine nothing is claimed, so the real API's answer is given the state and the output.
func TestASensitiveLinkIsAuditedWhenItIsOpenedAndNotWhenItIsOffered(t *testing.T) {
	s := newSchool(t)
	id := s.teacher.joinList(`"template": "lab"`)
	log := audit.New(teststack.Redis(t), "{test}:", audit.Options{})
	s.options.Audit = log
	rest := api.New(s.options)
	server := httptest.NewServer(Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/job/"+id {
			rest.ServeHTTP(w, r)
			return
		}
		var request wire.Request
		got := httptest.NewRecorder()
		rest.ServeHTTP(got, r)
		_ = json.Unmarshal(got.Body.Bytes(), &request)
		request.State, request.Outputs = queue.Claimed, map[string]any{"url": templates.Mask}
		if r.URL.Query().Has("reveal") {
			request.Outputs["url"] = "http://" + r.Host + "/healthz"
		}
		_ = json.NewEncoder(w).Encode(request)
	}), Options{}))
	defer server.Close()
	owner := s.teacher.at(server.URL)
	reveals := func() int {
		log.Close()
		return strings.Count(owner.see("/audit"), "reveal-request")
	}

	if owner.see("/ui/room/"+id, "?open=url"); reveals() != 0 {
		t.Error("looking at the room is recorded as a reveal")
	}
	if owner.see("/ui/room/" + id + "?open=url"); reveals() != 1 {
		t.Error("opening the link is not recorded once")
	}
}
