package console

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/usherq/usher/internal/access/auth"
)

const (
	callbackPath = "/ui/oidc/callback"
	// attemptLife is how long someone may take at the issuer.
	attemptLife = 10 * time.Minute
)

var issuerClient = &http.Client{Timeout: 10 * time.Second}

type signInData struct {
	Next, Problem string
	OIDC          bool
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	v := c.visit(r)
	data := signInData{Next: ownPath(v.query.Get("next")), OIDC: c.OIDC.Issuer != ""}
	var me auth.Principal
	if err := v.get("/whoami", &me); err == nil && me.Guest == nil {
		v.render(w, &page{redirect: data.Next})
		return
	} else if err != nil && auth.HasToken(r) {
		data.Problem = "Your session is over: " + err.Error()
	}
	v.render(w, &page{file: "sign-in.html", Title: "Sign in", Data: data})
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

func (c *console) oauth(r *http.Request) (*oauth2.Config, error) {
	if c.OIDC.Issuer == "" {
		return nil, errors.New("this server has no OIDC issuer")
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(r.Context(), issuerClient), c.OIDC.Issuer)
	if err != nil {
		c.Logger.Warn("the OIDC issuer cannot be reached", "error", err)
		return nil, auth.ErrIssuerAway
	}
	callback := url.URL{Scheme: "http", Host: r.Host, Path: callbackPath}
	if auth.OverHTTPS(r) {
		callback.Scheme = "https"
	}
	return &oauth2.Config{
		ClientID: c.OIDC.Audience, ClientSecret: c.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: callback.String(), Scopes: append([]string{oidc.ScopeOpenID}, c.Scopes...),
	}, nil
}

// startOIDC begins the authorization code flow, with PKCE.
func (c *console) startOIDC(w http.ResponseWriter, r *http.Request) {
	config, err := c.oauth(r)
	if err != nil {
		c.refuseSignIn(w, r, err)
		return
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	attempt := url.Values{"state": {state}, "verifier": {verifier}, "next": {ownPath(r.URL.Query().Get("next"))}}
	http.SetCookie(w, attemptCookie(r, attempt.Encode(), time.Now().Add(attemptLife)))
	http.Redirect(w, r, config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier)), http.StatusSeeOther)
}

// finishOIDC hands the ID token to the API, which checks it and makes the session.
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
	bearing := r.Clone(r.Context())
	bearing.Header.Set("Authorization", "Bearer "+token)
	session, err := c.visit(bearing).send(http.MethodPost, "/session", nil)
	if err != nil {
		c.refuseSignIn(w, r, err)
		return
	}
	w.Header().Add("Set-Cookie", session.header.Get("Set-Cookie"))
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
	config, err := c.oauth(r)
	if err != nil {
		return "", err
	}
	ctx := oidc.ClientContext(r.Context(), issuerClient)
	granted, err := config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(attempt.Get("verifier")))
	if err != nil {
		c.Logger.Warn("the OIDC issuer gave no token", "error", err)
		return "", errors.New("the issuer gave no token; Usher's log has its reason")
	}
	token, _ := granted.Extra("id_token").(string)
	return token, nil
}

func (c *console) refuseSignIn(w http.ResponseWriter, r *http.Request, err error) {
	data := signInData{Next: "/", OIDC: c.OIDC.Issuer != "", Problem: capital(err.Error())}
	c.visit(r).render(w, &page{file: "sign-in.html", Title: "Sign in", Data: data, status: http.StatusForbidden})
}
