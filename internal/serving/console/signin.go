package console

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/usherq/usher/internal/access/auth"
)

const (
	callbackPath = "/ui/oidc/callback"
	// attemptLife is how long someone may take at the issuer.
	attemptLife = 10 * time.Minute
)

var errNoIssuer = errors.New("this server has no OIDC issuer")

type signInData struct {
	Next, Problem string
	OIDC          bool
	// Uninvited says that all the browser has are invitations that have ended.
	Uninvited bool
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	v := c.visit(r)
	data := signInData{Next: ownPath(v.query.Get("next")), OIDC: c.OIDC != nil}
	var me auth.Principal
	if err := v.get("/whoami", &me); err == nil && me.Guest == nil {
		v.render(w, &page{redirect: data.Next})
		return
	} else if refusedWith(err, http.StatusUnauthorized) != "" && isOnlyAGuest(r) {
		data.Uninvited = true
	} else if err != nil && auth.HasToken(r) {
		data.Problem = capital(err.Error())
	}
	v.render(w, &page{file: "sign-in.html", Title: "Sign in", Data: data})
}

func isOnlyAGuest(r *http.Request) bool {
	held, session := auth.HeldBy(r).Tokens(), auth.SessionToken(r)
	return len(held) > 0 && (session == "" || slices.Contains(held, session))
}

// ownPath keeps a link to the sign-in page from leading on to another site.
func ownPath(next string) string {
	address, err := url.Parse(next)
	if err != nil || strings.Contains(next, `\`) || strings.Contains(address.Path, "..") ||
		!strings.HasPrefix(next, "/ui/") && !strings.HasPrefix(next, "/?") {
		return "/"
	}
	return next
}

// attemptCookie ties the issuer's answer to the browser that asked for it. It is
// as strict as the session's.
func attemptCookie(r *http.Request, value string, end time.Time) *http.Cookie {
	cookie := auth.Session(r, value, end)
	cookie.Name += "_attempt"
	return cookie
}

func attemptAt(r *http.Request, state, verifier string) auth.Attempt {
	return auth.Attempt{Callback: inFull(r, callbackPath), State: state, Verifier: verifier}
}

// startOIDC begins the authorization code flow, with PKCE.
func (c *console) startOIDC(w http.ResponseWriter, r *http.Request) {
	if c.OIDC == nil {
		c.refuseSignIn(w, r, errNoIssuer)
		return
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	address, err := c.OIDC.SignInURL(r.Context(), attemptAt(r, state, verifier))
	if err != nil {
		c.Logger.Warn("the OIDC issuer cannot be reached", "error", err)
		c.refuseSignIn(w, r, auth.ErrIssuerAway)
		return
	}
	attempt := url.Values{"state": {state}, "verifier": {verifier}, "next": {ownPath(r.URL.Query().Get("next"))}}
	http.SetCookie(w, attemptCookie(r, attempt.Encode(), time.Now().Add(attemptLife)))
	http.Redirect(w, r, address, http.StatusSeeOther)
}

// finishOIDC takes the issuer's answer, and gives the browser its session.
func (c *console) finishOIDC(w http.ResponseWriter, r *http.Request) {
	ended := attemptCookie(r, "", time.Unix(1, 0))
	http.SetCookie(w, ended)
	var attempt url.Values
	if cookies := r.CookiesNamed(ended.Name); len(cookies) == 1 {
		attempt, _ = url.ParseQuery(cookies[0].Value) // a damaged one has no state
	}
	token, err := c.redeem(r, attempt)
	if err != nil {
		c.refuseSignIn(w, r, err)
		return
	}
	http.SetCookie(w, auth.Session(r, token, time.Time{}))
	http.Redirect(w, r, ownPath(attempt.Get("next")), http.StatusSeeOther)
}

func (c *console) redeem(r *http.Request, attempt url.Values) (string, error) {
	query, state := r.URL.Query(), attempt.Get("state")
	if state == "" || subtle.ConstantTimeCompare([]byte(state), []byte(query.Get("state"))) != 1 {
		return "", errors.New("this sign-in was not begun in this browser, or took too long; try again")
	}
	if query.Has("error") {
		return "", fmt.Errorf("the issuer refused: %s %s", query.Get("error"), query.Get("error_description"))
	}
	if c.OIDC == nil {
		return "", errNoIssuer
	}
	token, err := c.OIDC.SignIn(r.Context(), attemptAt(r, state, attempt.Get("verifier")), query.Get("code"))
	// What is wrong with the issuer's token is for the operator to read.
	if refusal, refused := errors.AsType[*auth.Refusal](err); err != nil && (!refused || refusal.Status == http.StatusUnauthorized) {
		c.Logger.Warn("a sign-in through the OIDC issuer failed", "error", err)
		return "", errors.New("the sign-in could not be completed; try again, or see Usher's log for the reason")
	}
	return token, err
}

func (c *console) refuseSignIn(w http.ResponseWriter, r *http.Request, err error) {
	data := signInData{Next: "/", OIDC: c.OIDC != nil, Problem: capital(inPageWords(err.Error()))}
	c.visit(r).render(w, &page{file: "sign-in.html", Title: "Sign in", Data: data, status: http.StatusForbidden})
}
