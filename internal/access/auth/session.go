package auth

import (
	"net/http"
	"time"
)

// A browser lets no subdomain, and no plain-HTTP page, set a cookie whose name
// begins with __Host-. It accepts one only over HTTPS.
const (
	plainCookie  = "usher_session"
	secureCookie = "__Host-usher_session"
)

// OverHTTPS reports whether the caller used HTTPS. It believes a proxy's header:
// whoever forges it only makes their own cookie or address stricter.
func OverHTTPS(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

func cookieName(r *http.Request) string {
	if OverHTTPS(r) {
		return secureCookie
	}
	return plainCookie
}

// SessionToken returns the token in the session cookie, or "". Of two such
// cookies one was planted by a neighbouring site, so neither is believed.
func SessionToken(r *http.Request) string {
	cookies := r.CookiesNamed(cookieName(r))
	if len(cookies) != 1 {
		return ""
	}
	return cookies[0].Value
}

// Session returns a cookie that keeps a token where no script can read it. With
// a zero end it lasts until the browser is closed.
func Session(r *http.Request, token string, end time.Time) *http.Cookie {
	return &http.Cookie{
		Name: cookieName(r), Value: token, Path: "/", Expires: end,
		HttpOnly: true, Secure: OverHTTPS(r), SameSite: http.SameSiteLaxMode,
	}
}

// EndSession returns a cookie that removes the session.
func EndSession(r *http.Request) *http.Cookie {
	return Session(r, "", time.Unix(1, 0))
}
