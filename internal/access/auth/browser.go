package auth

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

// InvitationHeader has the ID of an invitation. It makes a browser's call that
// of its guest there, whoever else the browser is.
const InvitationHeader = "Usher-Invitation"

// Invitations leave the session's cookie alone. They have two of their own, named
// after it, and each is a list with the newest first.
const (
	// seatsCookie has a guest's token for each invitation, and ends with the last of them.
	seatsCookie = "_seats"
	// identitiesCookie says who the browser is in each class. It lets nobody in.
	identitiesCookie = "_identities"

	// mostHeld bounds each list, and so the size of its cookie and the cost of a call.
	mostHeld      = 16
	listSeparator = "~"
	// identityLife is the longest that browsers keep a cookie.
	identityLife = 400 * 24 * time.Hour
)

// Held is what a browser has from the invitations that it has opened.
type Held struct{ tokens, identities []string }

// HeldBy reads a browser's cookies. The first release kept a guest's token in the session's.
func HeldBy(r *http.Request) Held {
	held := Held{tokens: readList(r, seatsCookie), identities: readList(r, identitiesCookie)}
	if token := SessionToken(r); isGuestToken(token) && !slices.Contains(held.tokens, token) {
		held.tokens = append(held.tokens, token)
	}
	return held
}

// Tokens lists the guests' tokens, newest first.
func (h Held) Tokens() []string { return h.tokens }

// HasToken reports whether a browser has sent a token in any cookie, good or not.
func HasToken(r *http.Request) bool { return SessionToken(r) != "" || len(HeldBy(r).tokens) > 0 }

// readList believes neither of two cookies with one name, as SessionToken does.
func readList(r *http.Request, suffix string) []string {
	cookies := r.CookiesNamed(cookieName(r) + suffix)
	if len(cookies) != 1 || cookies[0].Value == "" {
		return nil
	}
	list := strings.Split(cookies[0].Value, listSeparator)
	return list[:min(len(list), mostHeld)]
}

func listCookie(r *http.Request, suffix string, list []string, end time.Time) *http.Cookie {
	cookie := Session(r, strings.Join(list[:min(len(list), mostHeld)], listSeparator), end)
	cookie.Name += suffix
	return cookie
}

// Cookies keeps the visit's seat in a browser, beside those that it had.
func (v Visit) Cookies(r *http.Request) []*http.Cookie {
	return []*http.Cookie{
		listCookie(r, seatsCookie, v.held.tokens, v.heldUntil),
		listCookie(r, identitiesCookie, v.held.identities, time.Now().Add(identityLife)),
	}
}

// ForgetGuest returns the cookies that remove all that invitations have left in a browser.
func ForgetGuest(r *http.Request) []*http.Cookie {
	past := time.Unix(1, 0)
	cookies := []*http.Cookie{listCookie(r, seatsCookie, nil, past), listCookie(r, identitiesCookie, nil, past)}
	if isGuestToken(SessionToken(r)) {
		cookies = append(cookies, EndSession(r))
	}
	return cookies
}

// authenticateBrowser returns the guest that InvitationHeader asks for, or else
// whoever is signed in, or else the newest guest. Each has all the browser's seats.
func (a *Authenticator) authenticateBrowser(r *http.Request) (Principal, error) {
	tokens, wanted := HeldBy(r).tokens, r.Header.Get(InvitationHeader)
	if session := SessionToken(r); session != "" && !isGuestToken(session) && wanted == "" {
		tokens = slices.Insert(tokens, 0, session)
	}
	var caller Principal
	var seats []Guest
	var refused *Refusal
	for _, token := range tokens {
		p, err := a.Verify(r.Context(), token)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			refused = cmp.Or(refused, refusal)
			continue
		}
		if err != nil {
			return Principal{}, err
		}
		if p.Guest != nil {
			if slices.ContainsFunc(seats, func(seat Guest) bool { return seat.Invitation == p.Guest.Invitation }) {
				continue
			}
			seats = append(seats, *p.Guest)
		}
		if caller.Subject == "" && (wanted == "" || p.Guest != nil && p.Guest.Invitation == wanted) {
			caller = p
		}
	}
	if caller.Subject == "" {
		return Principal{}, cmp.Or(refused, refuse(http.StatusUnauthorized, "this browser has no seat in that invitation; open its link again"))
	}
	caller.Seats = seats
	return caller, nil
}
