package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/internal/workload"
)

// issue returns the header for a token that the ring signs.
func (r jobRig) issue(body string) []string {
	r.t.Helper()
	var issued wire.Token
	r.call("POST", "/tokens", body, r.signIn("root", auth.Operator)...).want(201).into(&issued)
	return []string{"Authorization", "Bearer " + issued.Token}
}

// invite returns the header of a guest, and a way to put the invitations out of reach.
func (r jobRig) invite() (header []string, cutOff func() error) {
	r.t.Helper()
	redis := teststack.Redis(r.t)
	r.Invitations = auth.NewInvitations(redis, "{test}:")
	link, err := r.Invitations.Create(r.t.Context(), auth.Invite{Template: "lab", Seats: 1, Lifetime: time.Hour})
	if err != nil {
		r.t.Fatal(err)
	}
	visit, err := r.Invitations.Open(r.t.Context(), strings.TrimPrefix(link.Path, auth.LinkPath), auth.Held{})
	if err != nil {
		r.t.Fatal(err)
	}
	if r.Auth, err = auth.New(auth.Options{Required: true, Ring: r.Ring, Invitations: r.Invitations}); err != nil {
		r.t.Fatal(err)
	}
	return []string{"Authorization", "Bearer " + visit.Token}, redis.Close
}

// open returns the body of a stream whose token is checked often.
func (r jobRig) open(path string, header []string) io.Reader {
	r.t.Helper()
	server := httptest.NewServer(r.Server)
	r.t.Cleanup(server.Close)
	ctx, cancel := context.WithTimeout(r.t.Context(), teststack.Patience)
	r.t.Cleanup(cancel)
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, http.NoBody)
	request.Header.Set(header[0], header[1])
	response, err := server.Client().Do(request)
	if err != nil || response.StatusCode != http.StatusOK {
		r.t.Fatalf("open %s: %v, %v", path, response, err)
	}
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

func TestAGuestCannotPutARequestOff(t *testing.T) {
	r := newJobRig(t)
	guest, _ := r.invite()
	r.call("POST", "/job", `{"template": "lab", "not_before": "2100-01-01T00:00:00Z"}`, guest...).want(422, "not_before")
	r.post(`{"template": "lab"}`, guest...)
}

func TestStreamsEndWhenTheirTokenIsRevoked(t *testing.T) {
	r := newJobRig(t)
	r.heartbeat = 5 * time.Millisecond
	handle(r.Server, Route{Method: http.MethodGet, Path: "/quiet", Access: AnyCaller},
		func(context.Context, *struct{}) (*huma.StreamResponse, error) {
			return r.logsAsText(func(ctx context.Context, _ func(workload.Line) error) error {
				<-ctx.Done()
				return nil
			}, true), nil
		})
	ana := r.issue(`{"subject": "ana", "ttl": "1h"}`)
	events, text := r.open("/events", ana), r.open("/quiet", ana)
	if _, err := r.Ring.Revoke(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(events); err != nil || !strings.Contains(string(got), "the token is refused") {
		t.Errorf("the events ended with %q, %v", got, err)
	}
	if _, err := io.ReadAll(text); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the log ended with %v, want it cut short", err)
	}
}

func TestAStreamDoesNotPassFromARevokedSessionToTheBrowsersSeat(t *testing.T) {
	r := newJobRig(t)
	r.heartbeat = 5 * time.Millisecond
	operator := r.issue(`{"subject": "ana", "roles": ["operator"], "ttl": "1h"}`)
	guest, _ := r.invite()
	cookies := strings.ReplaceAll("usher_session="+operator[1]+"; usher_session_seats="+guest[1], "Bearer ", "")
	events := r.open("/events", []string{"Cookie", cookies})
	if _, err := r.Ring.Revoke(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(events); err != nil || !strings.Contains(string(got), "the token is refused") {
		t.Errorf("the events ended with %q, %v", got, err)
	}
}

func TestAStreamOutlivesAnOutageOfWhatChecksItsToken(t *testing.T) {
	r := newJobRig(t)
	r.heartbeat = 5 * time.Millisecond
	guest, cutOff := r.invite()
	events := r.open("/job/"+r.post(`{"template": "lab"}`, guest...).ID+"/events", guest)
	if err := cutOff(); err != nil {
		t.Fatal(err)
	}
	for beats, lines := 0, bufio.NewScanner(events); beats < 50; {
		if !lines.Scan() {
			t.Fatalf("the stream ended after %d heartbeats: %v", beats, lines.Err())
		}
		if lines.Text() == ":" {
			beats++
		}
	}
}

func TestAnAuthorLimitedByNameReadsNoOtherTemplatesSource(t *testing.T) {
	r := newJobRig(t)
	own := r.issue(`{"subject": "ana", "roles": ["author"], "templates": ["la*"], "ttl": "1h"}`)
	other := r.issue(`{"subject": "bo", "roles": ["author"], "templates": ["web-*"], "ttl": "1h"}`)
	for _, part := range []string{"files", "diff", "merged"} {
		r.call("GET", "/templates/lab:1/"+part, "", own...).want(200)
		r.call("GET", "/templates/lab:1/"+part, "", other...).want(403, "web-*")
	}
	for _, part := range []string{"render", "check", "graph"} {
		r.call("POST", "/templates/lab/"+part, "{}", other...).want(403, "web-*")
	}
}

func TestPaddingABodyHidesNoTokenFromTheAuditLog(t *testing.T) {
	r := newJobRig(t)
	r.Audit = audit.New(teststack.Redis(t), "{test}:", audit.Options{})
	padding := strings.Repeat(" ", maxAuditedBody)
	ana := r.issue(`{` + padding + `"subject": "ana", "roles": ["operator"], "ttl": "1h"}`)
	r.call("PUT", "/templates/lab/tags/stable", `{`+padding+`}`, ana...).want(200)
	r.call("GET", "/audit?action=issue-token", "", ana...).want(200, `roles=[\"operator\"] subject=\"ana\"`)
	r.call("GET", "/audit?action=tag-template", "", ana...).want(200, "too long")
}

func TestADeclarationCountsOnceAgainstItsOwner(t *testing.T) {
	r := newJobRig(t)
	r.Limiter = auth.NewLimiter(teststack.Redis(t), "{test}:", auth.Rate{Calls: 2, Period: time.Hour})
	service := r.issue(`{"subject": "ci", "owner_prefix": "pr-", "ttl": "1h"}`)
	for _, owner := range []string{"pr-1", "pr-2", "ci"} {
		body := `{"template": "lab", "owner": "` + owner + `"}`
		for _, status := range []int{202, 202, 429} { // made, changed, refused
			r.call("PUT", "/job/site", body, service...).want(status)
		}
	}
}
