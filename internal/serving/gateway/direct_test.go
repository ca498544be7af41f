package gateway

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// ask is the head of a request, with the place of the forwarding headers.
func ask(line string, headers ...string) string {
	return line + " HTTP/1.1\nHost: HOST\n" + strings.Join(append(headers, "¶\n"), "\n")
}

func answer(status string, headers ...string) string {
	return "HTTP/1.1 " + status + "\n" + strings.Join(append(headers, "\n"), "\n")
}

const inChunks = "Transfer-Encoding: chunked"

var (
	get = up(ask("GET /"))
	ok  = down(answer("200 OK", "Content-Length: 2") + "ok")
)

// goesOn ends a script by showing that the connection carries another call, and
// that neither side is sent anything more.
func goesOn(s *scene) { s.play(get, ok, clientEnds, serviceEnds) }

func behaviours() map[string][]move {
	large := strings.Repeat("0123456789abcdef", 1<<16)
	gzipped := "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xcb\xc8\x04\x00\xac\x2a\x93\xd8\x02\x00\x00\x00"
	upgrade := []string{"Connection: keep-alive, Upgrade", "Upgrade: websocket"}
	table := map[string][]move{
		"no header is added":     {get, down(answer("200 OK", "Content-Length: 6") + "<html>"), goesOn},
		"nothing is unpacked":    {get, down(answer("200 OK", "Content-Encoding: gzip", "Content-Length: 22") + gzipped), goesOn},
		"the reason phrase":      {get, down(answer("299 All is well", "Content-Length: 0")), get, down(answer("200", "Content-Length: 0")), goesOn},
		"a redirect":             {get, down(answer("302 Found", "Location: http://10.0.0.1/../x", "Content-Length: 0")), goesOn},
		"the service's own 502":  {get, down(answer("502 Bad Gateway", "Content-Length: 1") + "x"), goesOn},
		"a POST with no length":  {up(ask("POST /")), ok, goesOn},
		"a GET with a body":      {up(ask("GET /", "Content-Length: 2") + "hi"), ok, up(ask("GET /", "Content-Length: 0")), ok, goesOn},
		"Pragma":                 {up(ask("GET /", "Pragma: no-cache")), down(answer("200 OK", "Pragma: no-cache", "Content-Length: 0")), goesOn},
		"an unknown expectation": {up(ask("GET /", "Expect: miracles")), ok, goesOn},
		"the headers' case, order and spaces": {
			up(ask("GET /", "zeta: 1", "x_UNDER_score:2", "Alpha: \t3 ", "Empty:", "Latin: \xe9", "User-Agent: a", "User-Agent: b")),
			down(answer("200 OK", "etag: x", "content-length:0", "WWW-authenticate: y", "Empty: ")), goesOn},
		"repeated headers": {up(ask("GET /", "Cookie: a=1", "X: 1", "Cookie: b=2")),
			down(answer("200 OK", "Set-Cookie: a=1", "Content-Length: 0", "Set-Cookie: a=1")), goesOn},
		"large headers": {up(ask("GET /"+large[:100_000], "X: "+large[:500_000])), down(answer("200 OK", "X: "+large, "Content-Length: 0")), goesOn},
		"headers of the connection": {
			up(ask("GET /", "Connection: keep-alive, X-Hop", "X-Hop: 1", "Keep-Alive: 300", "TE: gzip, trailers", "Proxy-Authorization: x")),
			down(answer("200 OK", "Connection: Keep-Alive", "Keep-Alive: timeout=5", "Proxy-Authenticate: y", "Content-Length: 0")), goesOn},
		"other proxies' headers": {up(ask("GET /", "X-Forwarded-Port: 1", "X-Forwarded-Prefix: /p", "X-Real-IP: 10.0.0.1", "Via: 1.1 x")), ok, goesOn},

		"HEAD": {up(ask("HEAD /")), down(answer("200 OK", "Content-Length: 99")), up(ask("HEAD /")), down(answer("200 OK", inChunks)), goesOn},
		"204":  {get, down(answer("204 No Content")), get, down(answer("204 No Content", "Content-Length: 0")), goesOn},
		"304":  {get, down(answer("304 Not Modified", "Content-Type: text/css", "Content-Length: 99")), goesOn},
		"103":  {get, down(answer("103 Early Hints", "Link: </a.css>")), down(answer("102 Processing")), ok, goesOn},
		"a range": {up(ask("GET /", "Range: bytes=2-4", `If-Range: "x"`)),
			down(answer("206 Partial Content", "Content-Range: bytes 2-4/9", "Content-Length: 3") + "cde"), goesOn},
		"100-continue":                 {up(ask("PUT /", "Expect: 100-continue", "Content-Length: 2")), down(answer("100 Continue")), up("hi"), ok, goesOn},
		"100-continue that is ignored": {up(ask("PUT /", "Expect: 100-continue", "Content-Length: 2")), up("hi"), ok, goesOn},
		"100-continue that is refused": {up(ask("PUT /", "Expect: 100-continue", "Content-Length: 2")),
			down(answer("401 Unauthorized", "Content-Length: 0")), serviceEnds, clientEnds},

		"large bodies":           {up(ask("PUT /", "Content-Length: 1048576") + large), down(answer("200 OK", "Content-Length: 1048576") + large), goesOn},
		"large chunks":           {up(ask("PUT /", inChunks) + "100000\n" + large + "\n0\n\n"), down(answer("200 OK", inChunks) + "100000\n" + large + "\n0\n\n"), goesOn},
		"a stream with a length": {get, down(answer("200 OK", "Content-Length: 3")), dribbled(down, "abc"), goesOn},
		"a stream in chunks":     {get, down(answer("200 OK", inChunks)), dribbled(down, "1\na\n00A;x=y\n0123456789\n0\n\n"), goesOn},
		"a stream until the end": {get, down(answer("200 OK")), dribbled(down, "abc"), serviceEnds, clientEnds},
		"server-sent events": {get, down(answer("200 OK", "Content-Type: text/event-stream", inChunks)),
			down("9\ndata: 1␊␊\n"), down("9\ndata: 2␊␊\n"), clientEnds},
		"an upload with a length": {up(ask("PUT /", "Content-Length: 3")), dribbled(up, "abc"), ok, goesOn},
		"an upload in chunks":     {up(ask("PUT /", inChunks)), dribbled(up, "1\na\nb ;x\n0123456789a\n0\n\n"), ok, goesOn},
		"another transfer coding": {get, down(answer("200 OK", "Transfer-Encoding: gzip, chunked") + "16\n" + gzipped + "\n0\n\n"), goesOn},
		"trailers": {up(ask("PUT /", inChunks, "Trailer: sum") + "1\na\n0\nsum: 1\nUnannounced: 2\n\n"),
			down(answer("200 OK", "Trailer: sum", inChunks) + "1\na\n0\n"), down("sum: 1\nUnannounced: 2\n\n"), goesOn},
		"an answer while a slow upload goes on": {up(ask("POST /", "Content-Length: 100000")), down(answer("200 OK", inChunks)),
			up(large[:50_000]), down("1\na\n"), up(large[:50_000]), down("1\nb\n0\n\n"), goesOn},
		"an upload that outlasts its answer":  {up(ask("POST /", inChunks)), ok, up("1\na\n"), up("0\n\n"), goesOn},
		"an upload after the service's close": {up(ask("POST /", "Content-Length: 2")), down(answer("200 OK")), serviceEnds, up("a"), up("b"), clientEnds},
		"an early refusal of a big upload": {up(ask("POST /", "Content-Length: 9000000000")),
			refusedMidUpload(answer("413 Too Large", "Content-Length: 2") + "no")},
		"pipelining": {upAs(ask("POST /a", "Content-Length: 1")+"a"+ask("GET /b"), ask("POST /a", "Content-Length: 1")+"a"), ok, upAs("", ask("GET /b")), ok, goesOn},

		"HTTP/1.0": {up("GET / HTTP/1.0\nHost: HOST\n¶\n"), down("HTTP/1.0 200 OK\n\nold"), serviceEnds, clientEnds},
		"HTTP/1.0 kept alive": {up("GET / HTTP/1.0\nHost: HOST\nConnection: keep-alive\n¶\n"),
			down("HTTP/1.0 200 OK\nConnection: keep-alive\nContent-Length: 0\n\n"), goesOn},
		"Connection: close from the client":  {up(ask("GET /", "Connection: close")), ok, serviceEnds, clientEnds},
		"Connection: close from the service": {get, down(answer("200 OK", "Connection: close", "Content-Length: 0")), serviceEnds, clientEnds},

		"a websocket": {up(ask("GET /", upgrade...)), down(answer("101 Switching Protocols", upgrade...) + "\x81\x01a"),
			up("\x81\x81maskb"), down(large), up(large), clientEnds, down("bye"), serviceEnds},
		"an upgrade with early bytes": {upAs(ask("GET /", upgrade...)+"early", ask("GET /", upgrade...)),
			down(answer("101 Switching Protocols", "Upgrade: other")), upAs("", "early"), serviceEnds, up("late"), clientEnds},
		"an upgrade that is declined": {up(ask("GET /", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA")), ok, goesOn},
		"CONNECT":                     {up(ask("CONNECT HOST")), down(answer("200 OK")), up("a"), down("b"), clientEnds, serviceEnds},

		"a client that half-closes":       {up(ask("POST /", "Content-Length: 1") + "a"), clientEnds, ok, serviceEnds},
		"a client that resets":            {get, clientResets},
		"an upload that is cut short":     {up(ask("POST /", "Content-Length: 9") + "a"), clientEnds, down(answer("400 Short")), serviceEnds},
		"an upload that is reset":         {up(ask("POST /", inChunks) + "1\na\n"), clientResets},
		"a reply with a length cut short": {get, down(answer("200 OK", "Content-Length: 9") + "a"), serviceEnds},
		"a reply in chunks cut short":     {get, down(answer("200 OK", inChunks) + "1\na\n"), serviceEnds},
		"a reply that is reset":           {get, down(answer("200 OK") + "a"), serviceResets},
	}
	for _, line := range []string{
		"GET /a%2Fb%2f", "GET //a//b", "GET /a/../b/./c/..", "GET /a;b=1?c=2;d", "GET /%zz%?%zz=%", "GET /a?", "GET /a??#b", "GET /é?é",
		`GET /{"a"}|[^]\`, "GET /%7Euser%41", "GET http://HOST/a", "OPTIONS *", "PROPFIND /", "frobnicate /", "TRACE /",
	} {
		table[line] = []move{up(ask(line)), ok, goesOn}
	}
	return table
}

// certificate returns the two sides' settings for TLS.
func certificate(t *testing.T) (server, client *tls.Config) {
	lender := httptest.NewTLSServer(nil)
	t.Cleanup(lender.Close)
	client = lender.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	client.ServerName, client.NextProtos = "example.com", []string{"h2", "http/1.1"}
	return &tls.Config{Certificates: lender.TLS.Certificates}, client
}

func TestEachBehaviourGivesTheSameBytesDirectlyAndThroughTheGateway(t *testing.T) {
	t.Parallel()
	serverTLS, clientTLS := certificate(t)
	plain := start(t, teststack.Redis(t), Options{Ports: freePorts(t, 9)})
	secure := start(t, teststack.Redis(t), Options{TLS: serverTLS})
	ways := map[string]func(t *testing.T) *scene{
		"direct": func(t *testing.T) *scene {
			listener := listenRaw(t, "127.0.0.1")
			return &scene{t: t, listener: listener, host: "service", client: patient(t, must(net.Dial("tcp", listener.Addr().String())))}
		},
		"tcp": func(t *testing.T) *scene {
			listener := listenRaw(t, "127.0.0.1")
			port := plain.open(call(t.Name(), "tcp", "", listener.Addr().String()))["port"]
			t.Cleanup(func() { plain.destroy(t.Name()) })
			return &scene{t: t, listener: listener, host: "service", client: connect(t, port)}
		},
		"http":  func(t *testing.T) *scene { return plain.sceneThrough(t, nil) },
		"https": func(t *testing.T) *scene { return secure.sceneThrough(t, clientTLS) },
	}
	for name, moves := range behaviours() {
		for way, begin := range ways {
			t.Run(way+" "+name, func(t *testing.T) { begin(t).play(moves...) })
		}
	}
}

func TestOnlyTheDocumentedThingsAreChanged(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	for name, moves := range map[string][]move{
		"a forged origin": {upAs(ask("GET /", "x-forwarded-for: a", "X-Forwarded-For: b", "X-Forwarded-Host: c", "X-Forwarded-Proto: d", "Forwarded: for=e"), ask("GET /")), ok},
		"bare line feeds": {upAs("␊GET / HTTP/1.1␊Host: HOST␊␊", ask("GET /")), downAs("HTTP/1.1 204 No␊A: b␊␊", answer("204 No", "A: b"))},
		"a folded header": {upAs(ask("GET /", "A: b", "\tc"), ask("GET /", "A: b c")), downAs(answer("204 No", "A: b", " c"), answer("204 No", "A: b c"))},
		"a length beside chunks": {upAs(ask("PUT /", "Content-Length: 1", inChunks)+"0\n\n", ask("PUT /", inChunks)+"0\n\n"),
			downAs(answer("200 OK", "Content-Length: 1", inChunks)+"0\n\n", answer("200 OK", inChunks)+"0\n\n")},
	} {
		t.Run(name, func(t *testing.T) { g.sceneThrough(t, nil).play(append(moves, goesOn)...) })
	}
}

// refused has the gateway answer for itself, and end the connection.
func refused(status int, mention string) move {
	return func(s *scene) {
		from := bufio.NewReader(s.client)
		response, err := http.ReadResponse(from, nil)
		if err != nil {
			s.t.Fatal(err)
		}
		if text := string(must(io.ReadAll(from))); response.StatusCode != status || !strings.Contains(text, mention) {
			s.t.Errorf("got %s: %s, want %d and %q", response.Status, text, status, mention)
		}
	}
}

func TestARequestThatCouldBeReadInTwoWaysIsRefused(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	for i, c := range []struct {
		request, mention string
		status           int
	}{
		{ask("PUT /", "Content-Length: 1", "Content-Length: 2"), "Content-Length", 400},
		{ask("PUT /", "Content-Length: +1"), "Content-Length", 400},
		{ask("PUT /", "Content-Length: 99999999999999999999"), "Content-Length", 400},
		{ask("PUT /", "Content-Length : 1"), "NAME: VALUE", 400},
		{ask("PUT /", "Transfer-Encoding: chunked, gzip"), "must end with chunked", 400},
		{ask("PUT /", "Transfer-Encoding: chun\u212aed"), "must end with chunked", 400},
		{"PUT / HTTP/1.0\nHost: HOST\n" + inChunks + "\n\n", "needs HTTP/1.1", 400},
		{ask("GET /", "Host: other"), "more than one Host", 400},
		{ask("GET /", "A: b\rContent-Length: 1"), "carriage return", 400},
		{ask("GET /a b"), "first line", 400},
		{"PRI * HTTP/2.0\n\nSM\n\n", "TCP route", 400},
		{ask("GET /", "A: "+strings.Repeat("b", 1<<20)), "1 MB", 431},
		{"GET / HTTP/1.0\n\n", "nothing at this address", 404},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			s := g.sceneThrough(t, nil)
			defer s.write(s.client, c.request)()
			s.play(refused(c.status, c.mention))
		})
	}
	for sent, passed := range map[string]string{"x": "", "1␊a": "1", "1\nab": "1\na", "1;a␊": "1;a", "0\nA: b␊": "0\nA: b", "fffffffffffffffff\n": "fffffffffffffff"} {
		t.Run(sent, func(t *testing.T) {
			s := g.sceneThrough(t, nil)
			s.play(up(ask("PUT /", inChunks)), upAs(sent, passed))
			s.expectEnd(s.service(), "service", nil)
			_ = s.service().Close()
			s.play(refused(400, "chunks"))
		})
	}
}

func TestAReplyThatCouldBeReadInTwoWaysIsRefused(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	for mention, reply := range map[string]string{
		"Content-Length": answer("200 OK", "Content-Length: 1", "Content-Length: 2"),
		"unasked":        answer("101 Switching Protocols", "Upgrade: x"),
		"three digits":   answer("OK"),
		"TCP route":      "SSH-2.0-OpenSSH\n",
	} {
		t.Run(mention, func(t *testing.T) {
			g.sceneThrough(t, nil).play(get, downAs(reply, ""), refused(502, mention))
		})
	}
}

func TestWhatAServiceSendsBeyondItsReplyReachesNoOtherCall(t *testing.T) {
	t.Parallel()
	s := start(t, teststack.Redis(t), Options{}).sceneThrough(t, nil)
	s.play(get, downAs(answer("204 No")+answer("200 Extra", "Content-Length: 0"), answer("204 No")))
	s.accepted = nil
	s.play(goesOn)
}

func TestAClientThatPrefersHTTP2IsServedOverTLS(t *testing.T) {
	t.Parallel()
	serverTLS, clientTLS := certificate(t)
	g := start(t, teststack.Redis(t), Options{TLS: serverTLS})
	address, _ := web(t, "a")
	url := g.open(call("env", "http", "", address))["url"].(string)
	client := g.client()
	client.Transport.(*http.Transport).TLSClientConfig, client.Transport.(*http.Transport).ForceAttemptHTTP2 = clientTLS, true
	response := must(client.Post(url, "", strings.NewReader("b")))
	if got := response.Proto + " " + string(must(io.ReadAll(response.Body))); got != "HTTP/1.1 a:b" {
		t.Errorf("got %q", got)
	}
	if got := g.post(strings.Replace(url, "https", "http", 1), ""); got != "400 This address needs https://.\n" {
		t.Errorf("without TLS: %q", got)
	}
}
