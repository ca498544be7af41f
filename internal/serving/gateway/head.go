package gateway

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	longestRequestHead = 1 << 20
	longestReplyHead   = 10 << 20
	// fieldOverhead is what a header takes in memory beside its text.
	fieldOverhead = 32
)

var (
	errMalformed = errors.New("malformed HTTP")
	errLongHead  = fmt.Errorf("%w: the headers are too long", errMalformed)

	absoluteTarget = regexp.MustCompile(`^(?i:https?)://(?:[^/?#]*@)?([^/?#]*)`)
)

func malformed(what string) error { return fmt.Errorf("%w: %s", errMalformed, what) }

// head is the first line and the headers of an HTTP/1 message, as they were
// written. The types of net/http cannot hold that: they lose the headers' order
// and case and the reason phrase, and they refuse targets that services accept.
type head struct {
	first  string
	fields []field
	// old is set for HTTP/1.0.
	old bool
}

// field is one header. Its value has the spaces around it.
type field struct{ name, value string }

func (f field) is(name string) bool {
	return sameToken(f.name, name)
}
func (f field) text() string { return strings.Trim(f.value, " \t") }

// sameToken ignores case. With equal lengths, no other letter passes for an ASCII one.
func sameToken(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// readHead refuses or mends only what two readers could understand differently.
// versionOf finds the protocol in the first line.
func readHead(from *bufio.Reader, room int, versionOf func(first string) string) (h head, err error) {
	for h.first == "" {
		if h.first, err = readLine(from, &room); err != nil {
			return h, err
		}
	}
	version := versionOf(h.first)
	if h.old = version == "HTTP/1.0"; !h.old && version != "HTTP/1.1" {
		return h, malformed("the first line is not that of HTTP/1.0 or HTTP/1.1; other protocols need a TCP route")
	}
	for {
		line, err := readLine(from, &room)
		if err != nil || line == "" {
			return h, err
		}
		if last := len(h.fields) - 1; last >= 0 && (line[0] == ' ' || line[0] == '\t') {
			h.fields[last].value += " " + strings.TrimLeft(line, " \t")
			room -= len(h.fields[last].value) // each fold copies the value, which must not go on for long
			continue
		}
		name, value, found := strings.Cut(line, ":")
		if !found || name == "" || strings.TrimSpace(name) != name {
			return h, malformed("a header is not of the form NAME: VALUE")
		}
		h.fields, room = append(h.fields, field{name, value}), room-fieldOverhead
	}
}

// readLine takes the line's length out of room.
func readLine(from *bufio.Reader, room *int) (string, error) {
	var long []byte
	for {
		part, err := from.ReadSlice('\n')
		if *room -= len(part); *room < 0 {
			return "", errLongHead
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long, part...)
			continue
		}
		if err != nil {
			return "", err
		}
		line := strings.TrimSuffix(strings.TrimSuffix(string(long)+string(part), "\n"), "\r")
		if strings.ContainsAny(line, "\r\x00") {
			return "", malformed("a line holds a NUL or a lone carriage return")
		}
		return line, nil
	}
}

func (h *head) bytes() []byte {
	text := append(append(make([]byte, 0, 1024), h.first...), "\r\n"...)
	for _, f := range h.fields {
		text = append(append(append(append(text, f.name...), ':'), f.value...), "\r\n"...)
	}
	return append(text, "\r\n"...)
}

func (h *head) add(name, value string) { h.fields = append(h.fields, field{name, " " + value}) }

func (h *head) remove(names ...string) {
	h.fields = slices.DeleteFunc(h.fields, func(f field) bool { return slices.ContainsFunc(names, f.is) })
}

// value gives the first header with this name, or "".
func (h *head) value(name string) string {
	for _, f := range h.fields {
		if f.is(name) {
			return f.text()
		}
	}
	return ""
}

func (h *head) count(name string) (n int) {
	for _, f := range h.fields {
		if f.is(name) {
			n++
		}
	}
	return n
}

// list gives the items of all the headers with this name.
func (h *head) list(name string) (items []string) {
	for _, f := range h.fields {
		if f.is(name) {
			for item := range strings.SplitSeq(f.value, ",") {
				items = append(items, strings.Trim(item, " \t"))
			}
		}
	}
	return items
}

// persistent reports whether the sender lets the connection carry another call.
func (h *head) persistent() bool {
	options := h.list("Connection")
	has := func(option string) bool {
		return slices.ContainsFunc(options, func(given string) bool { return sameToken(given, option) })
	}
	return !has("close") && (!h.old || has("keep-alive"))
}

// frame says how long the body is, by RFC 9112, section 6.3. That also has it
// remove a Content-Length which a Transfer-Encoding overrides.
func (h *head) frame(unstated int64) (length int64, err error) {
	if codings := h.list("Transfer-Encoding"); codings != nil {
		h.remove("Content-Length")
		if h.old || !sameToken(codings[len(codings)-1], "chunked") {
			return untilClosed, nil
		}
		return chunked, nil
	}
	lengths := slices.Compact(h.list("Content-Length"))
	if lengths == nil {
		return unstated, nil
	}
	stated, err := strconv.ParseUint(lengths[0], 10, 63)
	if err != nil || len(lengths) > 1 {
		return 0, malformed("Content-Length is not one number")
	}
	return int64(stated), nil
}

func firstWord(line string) string {
	word, _, _ := strings.Cut(line, " ")
	return word
}

func afterWord(line string) string {
	_, rest, _ := strings.Cut(line, " ")
	return rest
}

func afterTarget(line string) string { return afterWord(afterWord(line)) }

type request struct {
	head
	method, host string
	length       int64
}

func readRequest(from *bufio.Reader) (r request, err error) {
	if r.head, err = readHead(from, longestRequestHead, afterTarget); err != nil {
		return r, err
	}
	r.method = firstWord(r.first)
	for _, f := range r.fields {
		if f.is("Host") {
			r.host = f.text()
		}
	}
	if len(r.list("Host")) > 1 {
		return r, malformed("there is more than one Host")
	}
	if authority := absoluteTarget.FindStringSubmatch(firstWord(afterWord(r.first))); authority != nil {
		r.host = authority[1]
	}
	if r.length, err = r.frame(0); r.length == untilClosed {
		return r, malformed("Transfer-Encoding needs HTTP/1.1, and must end with chunked")
	}
	return r, err
}

// target gives the path and the query.
func (r *request) target() string {
	target := firstWord(afterWord(r.first))
	if strings.HasPrefix(target, "/") {
		return target
	}
	return "/" + strings.TrimPrefix(target[len(absoluteTarget.FindString(target)):], "/")
}

func (r *request) addToQuery(parameter string) {
	target, separator := firstWord(afterWord(r.first)), "?"
	if strings.Contains(target, "?") {
		separator = "&"
	}
	r.first = r.method + " " + target + separator + parameter + " " + afterTarget(r.first)
}

// navigates reports whether a browser will show the answer as its page. Over plain HTTP it does not say.
func (r *request) navigates() bool {
	if destination := r.value("Sec-Fetch-Dest"); destination != "" {
		return r.method == http.MethodGet && destination == "document"
	}
	// Java's own client asks for HTML first, whatever it wants.
	return r.method == http.MethodGet && strings.HasPrefix(r.value("Accept"), "text/html") && !strings.HasPrefix(r.value("User-Agent"), "Java")
}

func (r *request) opensWebsocket() bool { return sameToken(r.value("Upgrade"), "websocket") }

// safe reports whether the method promises to change nothing.
func (r *request) safe() bool {
	return r.method == http.MethodGet || r.method == http.MethodHead || r.method == http.MethodOptions || r.method == http.MethodTrace
}

type reply struct {
	head
	length int64
	// interim says that another reply follows, and tunnel that HTTP ends here.
	interim, tunnel bool
}

func readReply(from *bufio.Reader, to *request) (r reply, err error) {
	if r.head, err = readHead(from, longestReplyHead, firstWord); err != nil {
		return r, err
	}
	code := firstWord(strings.TrimLeft(afterWord(r.first), " "))
	status, _ := strconv.Atoi(code)
	switch {
	case len(code) != 3 || status < http.StatusContinue:
		err = malformed("the status is not a number of three digits")
	case status == http.StatusSwitchingProtocols && to.list("Upgrade") == nil:
		// A load balancer's connection would go on to carry other routes' calls.
		err = malformed("it switches protocols unasked")
	case status == http.StatusSwitchingProtocols, to.method == http.MethodConnect && status/100 == 2:
		r.tunnel, r.length = true, untilClosed
	case status < http.StatusOK:
		r.interim = true
	case to.method != http.MethodHead && status != http.StatusNoContent && status != http.StatusNotModified:
		r.length, err = r.frame(untilClosed)
	}
	return r, err
}
