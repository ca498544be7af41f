package console

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/stages"
)

// askAgain ends a request, and returns the page to which its room's button leads.
func (b *browser) askAgain(id string) string {
	b.t.Helper()
	b.call(200, "DELETE", "/job/"+id, "")
	found := regexp.MustCompile(`href="([^"]*)">Ask again`).FindStringSubmatch(b.see("/ui/room/" + id))
	if found == nil {
		b.t.Fatal("the room does not offer to ask again")
	}
	return html.UnescapeString(found[1])
}

func TestAskingAgainAsksForWhatTheRequestAskedFor(t *testing.T) {
	s := newSchool(t)
	root := s.teacher
	root.call(200, "PUT", "/templates/lab/tags/stable", "")
	root.call(200, "PUT", "/templates/lab/tags/gone", "")
	ask := func(ref string) string { return root.joinList(`"template": "` + ref + `"`) }
	edited, moved, replaced := ask("lab:stable"), ask("lab:stable"), ask("lab")
	wanted := map[string]string{
		ask("lab:stable"): "lab:stable", ask("lab:1"): "lab:1", ask("lab"): "lab", ask("lab:gone"): "lab:1",
		edited: "lab:stable", moved: "lab:2", replaced: "exam:1",
	}
	s.store("lab", topicTemplate)
	root.call(200, "PUT", "/templates/lab/tags/stable", "")
	root.call(200, "DELETE", "/templates/lab/tags/gone", "")
	root.call(202, "PATCH", "/job/"+edited, `{"inputs": {}}`)
	root.call(202, "PATCH", "/job/"+moved, `{"template": "lab:2"}`)
	root.call(202, "PATCH", "/job/"+replaced, `{"template": "exam"}`)
	for id, ref := range wanted {
		root.see(root.askAgain(id), `name="template" value="`+ref+`"`)
	}

	array := root.joinList(`"template": "lab:stable", "each": [{}]`)
	root.see("/job?parent="+array, `"asked_for":"stable"`)
}

// oneRoute is a gateway whose every route is one request's.
type oneRoute struct {
	Gateway
	request stages.Request
}

func (g oneRoute) RequestAt(context.Context, string) (stages.Request, error) { return g.request, nil }

func TestAskingAgainAtAReleasedRouteKeepsTheTag(t *testing.T) {
	s := newSchool(t)
	s.teacher.call(200, "PUT", "/templates/lab/tags/stable", "")
	id := s.teacher.joinList(`"template": "lab:stable"`)
	s.teacher.call(200, "DELETE", "/job/"+id, "")
	server := httptest.NewServer(Wrap(api.New(s.options), Options{Gateway: oneRoute{request: stages.Request{ID: id, Owner: "ana", Template: "lab"}}}))
	defer server.Close()
	if page := s.teacher.at(server.URL).call(http.StatusOK, "GET", "/ui/routes/door", ""); !strings.Contains(page, `name="template" value="lab:stable"`) {
		t.Errorf("the route leads to %s", page)
	}
}
