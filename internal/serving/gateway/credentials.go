package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
)

const (
	// ownHeader carries Usher's token for a client that needs Authorization for the application.
	ownHeader = "Usher-Authorization"
	// ownCookies begins the name of each of Usher's cookies, the console's too.
	ownCookies = "usher_"
	passCookie = "usher_route"
	// browserCookie holds a secret, without which a ticket is worth nothing.
	browserCookie = "usher_route_browser"
	// mostPasses bounds those that are tried. Over plain HTTP a neighbour can plant more than the real one.
	mostPasses = 4
)

// credentials is what a call has to show.
type credentials struct {
	// own is the token in ownHeader. bearer is that in Authorization, and may be the application's.
	own, bearer string
	passes      []string
	browser     string
	// foreign says that another origin's page made the call, so that its cookies prove nothing.
	foreign bool
}

// cookieName has the prefix, over HTTPS, that keeps every other host from setting the cookie.
func (f front) cookieName(name string) string {
	if f.secure {
		return "__Host-" + name
	}
	return name
}

// isOwnCookie takes NAME=VALUE. A browser sends a cookie with no name as its value alone.
func isOwnCookie(cookie string) bool {
	name := strings.ToLower(strings.TrimLeft(cookie, " \t="))
	return strings.HasPrefix(strings.TrimPrefix(name, "__host-"), ownCookies)
}

// takeCredentials removes from a request all that is certainly Usher's.
func (f front) takeCredentials(request *request) (c credentials) {
	c.own, c.bearer = bearerIn(request.value(ownHeader)), bearerIn(request.value("Authorization"))
	request.remove(ownHeader)
	c.foreign = auth.CheckOrigin(&http.Request{Method: request.method, Host: request.host, Header: http.Header{
		"Origin":         {request.value("Origin")},
		"Sec-Fetch-Site": {request.value("Sec-Fetch-Site")},
		"Sec-Fetch-Dest": {request.value("Sec-Fetch-Dest")},
	}}) != nil
	for _, cookie := range request.takeOwnCookies() {
		switch name, value, _ := strings.Cut(strings.Trim(cookie, " \t"), "="); {
		case name == f.cookieName(passCookie) && len(c.passes) < mostPasses && !c.foreign:
			c.passes = append(c.passes, value)
		case name == f.cookieName(browserCookie):
			c.browser = value
		}
	}
	return c
}

func bearerIn(header string) string {
	if token, given := auth.Bearer(&http.Request{Header: http.Header{"Authorization": {header}}}); given {
		return token
	}
	return ""
}

// takeOwnCookies leaves the application's cookies as they were written.
func (h *head) takeOwnCookies() (own []string) {
	kept := h.fields[:0]
	for _, f := range h.fields {
		if f.is("Cookie") {
			var others []string
			for cookie := range strings.SplitSeq(f.value, ";") {
				if isOwnCookie(cookie) {
					own = append(own, cookie)
				} else {
					others = append(others, cookie)
				}
			}
			if f.value = strings.Join(others, ";"); others == nil {
				continue
			}
		}
		kept = append(kept, f)
	}
	h.fields = kept
	return own
}

// dropOwnCookies keeps a reply from setting or removing a cookie of Usher's.
func (r *reply) dropOwnCookies() {
	r.fields = slices.DeleteFunc(r.fields, func(f field) bool { return f.is("Set-Cookie") && isOwnCookie(f.value) })
}
