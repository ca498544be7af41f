package api

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type echoed struct {
	Template string            `json:"template"`
	Priority int               `json:"priority,omitempty" maximum:"100"`
	Labels   map[string]string `json:"labels,omitempty"`
}

type echoInput struct {
	DryRun bool `query:"dry_run"`
	Body   echoed
}

func echoServer() *Server {
	s := New(Options{})
	handle(s, Route{Method: http.MethodPost, Path: "/echo", Access: Public},
		func(_ context.Context, in *echoInput) (*reply[echoed], error) { return &reply[echoed]{in.Body}, nil })
	return s
}

func TestBodiesAreReadAsPeopleSendThem(t *testing.T) {
	const body = "{\r\n\"template\": \"café 😀\"\r\n}\r\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(body)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	s := echoServer()
	for _, sent := range []string{
		body, "\uFEFF" + body,
		utf16(unicode.LittleEndian, unicode.UseBOM), utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		utf16(unicode.BigEndian, unicode.UseBOM), utf16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		for _, kind := range []string{"", "application/x-www-form-urlencoded", "text/plain; charset=utf-16", ";;"} {
			got := ask(t, s, "POST", "/echo", sent, "Content-Type", kind, "Accept", "text/html").want(200)
			if got.Body.String() != `{"template":"café 😀"}`+"\n" {
				t.Errorf("%q as %q gave %s", sent, kind, got.Body)
			}
		}
	}
}

func TestABadBodyIsRefusedWithItsCause(t *testing.T) {
	s := echoServer()
	for _, test := range []struct {
		body   string
		status int
		detail string
	}{
		{"", 400, "body is required"},
		{"{\n  \"template\": web}", 400, "line 2, column 15"},
		{`{"template":"a"} x`, 400, "not valid JSON"},
		{`{"template":"a`, 400, "unexpected end"},
		{"{\"template\":\"caf\xe9\"}", 400, "not valid UTF-8"},
		{`{"template":"a","templ\u0061te":"b"}`, 400, "template: duplicate key"},
		{`{"template":"a:\"{","labels":{"x":"1","x":"2"}}`, 400, "labels.x: duplicate key"},
		{strings.Repeat("[", 100) + strings.Repeat("]", 100), 400, "nested more than 64"},
		{`{"template":"a","priority":1e999}`, 400, "out of range"},
		{`{"templat":"a"}`, 422, `templat: unknown field; did you mean "template"?`},
		{`{"template":"a","Template":"b"}`, 422, `did you mean "template"?`},
		{`{"template":"a","zzz":1}`, 422, "the fields are labels, priority, template"},
		{`{}`, 422, "template: this field is required"},
		{`[]`, 422, "body: expected object"},
		{`{"template":7}`, 422, "template: expected string"},
		{`{"template":"a","priority":101}`, 422, "priority: expected number <= 100"},
		{`{"template":"a","labels":{"x":1}}`, 422, "labels.x: expected string"},
		{`{"template":"` + strings.Repeat("a", maxBody) + `"}`, 413, "1 MiB"},
	} {
		ask(t, s, "POST", "/echo", test.body).want(test.status, test.detail)
	}
}

func TestAMisspeltQueryParameterStopsAWrite(t *testing.T) {
	s := echoServer()
	ask(t, s, "POST", "/echo?dryrun=true", `{"template":"a"}`).want(422, `did you mean "dry_run"?`)
	ask(t, s, "POST", "/echo?dry_run=perhaps", `{"template":"a"}`).want(422, "dry_run: invalid boolean")
	ask(t, s, "GET", "/healthz?probe=1", "").want(200)
}
