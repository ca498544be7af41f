package console

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// school is the console and the API on a real Redis with no engine, so requests stay waiting.
type school struct {
	t       *testing.T
	url     string
	options api.Options
	teacher *browser
}

const schoolSecret = "a secret that only these tests know"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSchool(t *testing.T) *school {
	t.Parallel()
	const prefix = "{test}:"
	redis := teststack.Redis(t)
	list, err := queue.New(queue.Options{Redis: redis, Prefix: prefix})
	check(t, err)
	o := api.Options{Queue: list, Templates: templates.NewStore(redis, prefix), Ring: keyring.New(redis, prefix), Invitations: auth.NewInvitations(redis, prefix)}
	o.Auth, err = auth.New(auth.Options{Secret: schoolSecret, Ring: o.Ring, Invitations: o.Invitations})
	check(t, err)
	for _, name := range []string{"lab", "exam"} {
		text := `template "` + name + `" {}` + "\n" + `stage "secret" "key" {}`
		_, err = o.Templates.Push(t.Context(), templates.Source{Name: name, Files: map[string][]byte{"usher.hcl": []byte(text)}}, templates.PushOptions{})
		check(t, err)
	}
	server := httptest.NewServer(Wrap(api.New(o), Options{}))
	t.Cleanup(server.Close)
	s := &school{t: t, url: server.URL, options: o}
	s.teacher = s.signedIn("root", auth.Operator)
	return s
}

// browser keeps cookies and follows redirects.
type browser struct {
	*school
	client *http.Client
}

func (s *school) browser() *browser {
	jar, _ := cookiejar.New(nil)
	// Closing any test's server closes the default transport's connections, and with them an answer that has no body.
	transport := new(http.Transport)
	s.t.Cleanup(transport.CloseIdleConnections)
	return &browser{s, &http.Client{Jar: jar, Transport: transport}}
}

func (s *school) signedIn(subject string, roles ...string) *browser {
	token, err := auth.Grant{Lifetime: time.Hour, Principal: auth.Principal{Subject: subject, Roles: roles}}.SignWithSecret(schoolSecret)
	check(s.t, err)
	b := s.browser()
	b.call(204, "POST", "/session", "", "Authorization", "Bearer "+token)
	return b
}

func (b *browser) call(status int, method, path, body string, headers ...string) string {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.url+path, strings.NewReader(body))
	check(b.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := b.client.Do(request)
	check(b.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(b.t, err)
	if response.StatusCode != status {
		b.t.Fatalf("%s %s: status %d, want %d: %s", method, path, response.StatusCode, status, text)
	}
	return string(text)
}

func (b *browser) see(path string, texts ...string) string {
	b.t.Helper()
	page := b.call(200, "GET", path, "")
	for _, text := range texts {
		if !strings.Contains(page, text) {
			b.t.Errorf("%s lacks %q: %s", path, text, page)
		}
	}
	return page
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (s *school) invite(fields string) wire.InvitationLink {
	s.t.Helper()
	return decode[wire.InvitationLink](s.t, s.teacher.call(201, "POST", "/invitations", `{"ttl": "1h", `+fields+`}`))
}

// ask opens a link, types a name if given one, and sends the invitation's form.
func (b *browser) ask(i wire.InvitationLink, path, name string) wire.Request {
	b.t.Helper()
	b.see(path, `data-invitation="`+i.ID+`"`)
	if name != "" {
		typed, _ := json.Marshal(wire.SeatName{Name: name})
		b.call(200, "PUT", "/invitation/seat", string(typed), auth.InvitationHeader, i.ID)
	}
	return decode[wire.Request](b.t, b.call(202, "POST", "/job", `{"template": "`+i.Template+`"}`, auth.InvitationHeader, i.ID))
}

func (s *school) roster(i wire.InvitationLink) []wire.Seat {
	s.t.Helper()
	return decode[wire.Roster](s.t, s.teacher.see("/invitations/"+i.ID+"/seats")).Items
}

func TestASecondInvitationKeepsTheFirstOnesEnvironment(t *testing.T) {
	s := newSchool(t)
	lab, exam, other := s.invite(`"template": "lab", "seats": 1`), s.invite(`"template": "exam", "seats": 1`),
		s.invite(`"template": "lab", "class": "art", "names": [{"name": "Ana"}]`)
	ana := s.browser()
	first, second, third := ana.ask(lab, lab.Path, ""), ana.ask(exam, exam.Path, ""), ana.ask(other, other.Roster[0].Path, "")
	if first.Owner != second.Owner || first.Owner == third.Owner {
		t.Errorf("the owners are %s, %s and, in a class, %s", first.Owner, second.Owner, third.Owner)
	}
	ana.see("/", lab.ID, exam.ID, other.ID)
	for link, r := range map[string]wire.Request{lab.Path: first, exam.Path: second, other.Roster[0].Path: third} {
		ana.see("/ui/room/"+r.ID, "Your place in line")
		ana.see(link, "DELETE /job/"+r.ID)
	}

	// Neither seat stretches the other.
	ana.call(409, "POST", "/job", `{"template": "exam"}`, auth.InvitationHeader, exam.ID)
	ana.call(403, "POST", "/job", `{"template": "exam", "owner": "`+third.Owner+`"}`, auth.InvitationHeader, exam.ID)

	if done := decode[wire.Revocation](t, s.teacher.call(200, "DELETE", "/invitations/"+exam.ID, "")); done.Released != 1 {
		t.Errorf("withdrawing one invitation released %d requests", done.Released)
	}
	ana.see("/job/"+first.ID, `"state":"waiting"`)
	ana.call(404, "GET", "/ui/invitations/"+exam.ID, "")
}

func TestAnInvitationSignsNobodyOut(t *testing.T) {
	s := newSchool(t)
	lab, bo := s.invite(`"template": "lab", "seats": 1`), s.signedIn("bo")
	r := bo.ask(lab, lab.Path, "")
	if me := decode[auth.Principal](t, bo.see("/whoami")); me.Subject != "bo" || me.Guest != nil || r.Owner == "bo" {
		t.Errorf("the browser is now %+v, and the seat is %s's", me, r.Owner)
	}
	bo.see(lab.Path, "Your place in line", "Sign out", `id="seat-link"`)
	bo.call(404, "POST", "/job/"+r.ID+"/extend", `{"ttl": "9h"}`)
	bo.call(403, "POST", "/job", `{"template": "exam", "owner": "`+r.Owner+`"}`)

	bo.call(204, "DELETE", "/invitation/seat", "")
	bo.call(404, "GET", "/job/"+r.ID, "")
	bo.see("/whoami", `"subject":"bo"`)
}

func TestAListedStudentIsTheSameOwnerNextWeek(t *testing.T) {
	s := newSchool(t)
	first := s.invite(`"template": "lab", "class": "bio", "names": [{"name": "Zoë Ng"}, {"name": "Bo", "id": "bo@uni.test"}, {"name": "Bo", "id": "007"}]`)
	zoe := s.browser()
	r := zoe.ask(first, first.Roster[0].Path, "")
	zoe.call(409, "PUT", "/invitation/seat", `{"name": "Bo"}`)
	s.browser().see(first.Roster[0].Path, "DELETE /job/"+r.ID, "Zoë Ng")
	bo := s.browser()
	bo.see(first.Roster[1].Path, "Join the waiting list")
	bo.call(404, "GET", "/job/"+r.ID, "")
	bo.call(404, "GET", strings.Replace(first.Roster[1].Path, first.Roster[1].Owner, r.Owner, 1), "")
	if seats := s.roster(first); len(seats) != 3 || seats[0].Taken || !seats[2].Taken || seats[2].Request != r.ID || seats[2].State != queue.Waiting {
		t.Errorf("the roster is %+v", seats)
	}
	s.teacher.call(200, "DELETE", "/invitations/"+first.ID, "")

	next := s.invite(`"template": "exam", "class": "BIO", "names": [{"name": " zoe\u0308  NG"}, {"name": "Bo Li", "id": "Bo@uni.test"}, {"name": "Bo", "id": "7"}]`)
	for i, seat := range next.Roster {
		if seat.Owner != first.Roster[i].Owner {
			t.Errorf("%s was %s and is now %s", seat.Name, first.Roster[i].Owner, seat.Owner)
		}
	}
	if again := s.browser().ask(next, next.Roster[0].Path, ""); again.Owner != r.Owner {
		t.Errorf("%s came back as %s", r.Owner, again.Owner)
	}
	if namesake := s.invite(`"template": "lab", "class": "art", "names": [{"name": "Zoë Ng"}]`).Roster[0]; namesake.Owner == r.Owner {
		t.Error("a namesake in another class is the same owner")
	}
}

func TestATypedNameIsOnlyAName(t *testing.T) {
	s := newSchool(t)
	const name = `<b>Ana</b> "=1"`
	first := s.invite(`"template": "lab", "class": "bio", "seats": 2`)
	ana, mimic := s.browser(), s.browser()
	ana.see(first.Path, "Your name")
	ana.call(409, "POST", "/job", `{"template": "lab"}`)
	ana.call(422, "PUT", "/invitation/seat", `{"name": " "}`)
	hers, theirs := ana.ask(first, first.Path, name), mimic.ask(first, first.Path, name)
	mimic.call(404, "GET", "/job/"+hers.ID, "")
	if seats := s.roster(first); hers.Owner == theirs.Owner || len(seats) != 2 || seats[0].Name != name || seats[1].Name != name {
		t.Errorf("the roster is %+v", seats)
	}
	link := decode[wire.Seat](t, ana.see("/invitation/seat")).Path
	if page := ana.see("/", html.EscapeString(name), s.url+link); strings.Contains(page, "<b>") {
		t.Errorf("the name became markup: %s", page)
	}

	// The invitation is full, but her own link lets in her other browser, which then knows her next week.
	phone := s.browser()
	phone.call(403, "GET", first.Path, "")
	phone.see(link, "DELETE /job/"+hers.ID)
	s.teacher.call(200, "DELETE", "/invitations/"+first.ID, "")
	next := s.invite(`"template": "lab", "class": "bio", "seats": 2`)
	again := phone.ask(next, next.Path, "Ana")
	ana.see(next.Path, "DELETE /job/"+again.ID)
	if again.Owner != hers.Owner {
		t.Errorf("%s came back as %s", hers.Owner, again.Owner)
	}

	ana.call(204, "DELETE", "/invitation/seat", "")
	if stranger := ana.ask(next, next.Path, "Ana"); stranger.Owner == hers.Owner {
		t.Error("the browser did not forget her")
	}
}

func TestABadInvitationIsRefusedWithItsCause(t *testing.T) {
	s := newSchool(t)
	for fields, want := range map[string]string{
		`"class": "bio"`:                                              "needs seats or a list",
		`"names": [{"name": "Ana"}]`:                                  "a list needs a class",
		`"class": "bio 1", "seats": 1`:                                "a class is named with",
		`"class": "bio", "seats": 1, "names": [{"name": "Ana"}]`:      "leave out the number",
		`"class": "bio", "names": [{"name": "Ana"}, {"name": "ana"}]`: "names[1]",
		`"class": "bio", "names": [{"name": "A", "owner": "root"}]`:   "not the owner of a guest",
	} {
		if got := s.teacher.call(422, "POST", "/invitations", `{"template": "lab", "ttl": "1h", `+fields+`}`); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", fields, got, want)
		}
	}
	s.teacher.see("/invitations", `"total":0`)
}

func TestAGuestWhoseInvitationIsWithdrawnIsToldWhomToAsk(t *testing.T) {
	s := newSchool(t)
	lab, ana := s.invite(`"template": "lab", "seats": 1`), s.browser()
	r := ana.ask(lab, lab.Path, "")
	s.teacher.call(200, "DELETE", "/invitations/"+lab.ID, "")
	ana.see("/ui/room/"+r.ID, "<h1>Your invitation has ended</h1>", "Ask whoever invited you for a new link")
	s.browser().see("/ui/room/"+r.ID, "<h1>Sign in</h1>")
}
