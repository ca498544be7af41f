package gateway

import (
	"crypto/rand"
	_ "embed"
	"html/template"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

//go:embed page.html
var pageSource string

// pageTemplate is parsed on first use, which spares the program's other commands.
var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageSource)) })

// page is what the gateway shows a person in an application's place.
type page struct {
	Title, Text string
	// Position is the place in line, and Progress the share of a start that is over.
	Position int
	Progress *float64
	// The link is shown if it has a text.
	Link, LinkText string
	// Retry offers to load the address again.
	Retry bool
	// Follow is the path at which a page that will change is fetched again.
	Follow string
	Nonce  string
}

func show(to net.Conn, request *request, status int, p page) {
	p.Nonce = rand.Text()
	var html strings.Builder
	_ = pageTemplate().Execute(&html, p) // it reads only fields, and writes to memory
	respond(to, request, status, http.Header{
		"Content-Type": {"text/html; charset=utf-8"},
		"Content-Security-Policy": {"default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'; " +
			"style-src 'nonce-" + p.Nonce + "'; script-src 'nonce-" + p.Nonce + "'"},
		"Referrer-Policy": {"no-referrer"},
	}, html.String())
}

func refuse(to net.Conn, request *request, status int, text string) {
	respond(to, request, status, http.Header{}, text)
}

// respond gives an answer of the gateway's own, which is the last on its connection.
func respond(to net.Conn, request *request, status int, header http.Header, text string) {
	text += "\n"
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	response := http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true, Request: &http.Request{Method: request.method},
		Header: header, ContentLength: int64(len(text)), Body: io.NopCloser(strings.NewReader(text)),
	}
	_ = to.SetWriteDeadline(time.Now().Add(headTimeout))
	_ = response.Write(to) // the client may have left
}

// sentence takes a message of Usher's own, which begins with an ASCII letter.
func sentence(message string) string { return strings.ToUpper(message[:1]) + message[1:] + "." }
