package manticore

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/limits"
)

const maxBody = 1 << 20

var (
	userForm = regexp.MustCompile(`^[A-Za-z0-9-]{1,255}$`)
	errID    = refuse(http.StatusBadRequest, "Invalid or missing id")
)

// caller is a user, and the fields of their call's body other than the ID.
type caller struct {
	user string
	// until is when the token ends. It is zero if that does not, or there is none.
	until  time.Time
	inputs map[string]json.RawMessage
}

// Preflight answers a browser that asks whether its page may call.
func (s *Service) Preflight(w http.ResponseWriter, r *http.Request) {
	if err := s.allowOrigin(w, r); err != nil {
		s.fail(w, err)
		return
	}
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.Header().Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}

// allowOrigin refuses a page that is not listed, where a browser would only
// hide the answer from it after the change was made.
func (s *Service) allowOrigin(w http.ResponseWriter, r *http.Request) error {
	if s.options.Guard != nil {
		if err := s.options.Guard(r); err != nil {
			return err
		}
	}
	w.Header().Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	listed := func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) }
	if origin != "" && slices.ContainsFunc(s.options.Origins, listed) {
		w.Header().Set("Access-Control-Allow-Origin", origin)
	} else if auth.CheckOrigin(r) != nil {
		return refuse(http.StatusForbidden, "This page's origin is not among the server's --manticore-origins")
	}
	return nil
}

// authenticate returns the token's user, against whom the call then counts, or nobody
// where no token is needed.
func (s *Service) authenticate(w http.ResponseWriter, r *http.Request) (c caller, err error) {
	if err := s.allowOrigin(w, r); err != nil || s.options.Secret == "" {
		return c, err
	}
	token, given := auth.Bearer(r)
	if !given {
		return c, refuse(http.StatusUnauthorized, "This call needs the header Authorization: Bearer TOKEN")
	}
	claims := jwt.MapClaims{}
	if err := auth.VerifyShared(token, s.options.Secret, &claims); err != nil {
		return c, err
	}
	c.user, _ = claims["user_id"].(string)
	if number, ok := claims["user_id"].(json.Number); ok {
		c.user = number.String()
	}
	if c.user == "" {
		return c, refuse(http.StatusUnauthorized, "The token has no user_id")
	}
	if end, _ := claims.GetExpirationTime(); end != nil { // VerifyShared has checked its form
		c.until = end.Time
	}
	return c, limits.From(r.Context()).Open(limits.Subject(c.user))
}

func (s *Service) identify(w http.ResponseWriter, r *http.Request) (c caller, err error) {
	if c, err = s.authenticate(w, r); err != nil {
		return c, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
		return c, refusal
	}
	if err != nil {
		return c, errBody
	}
	if c.inputs, err = readFields(r.Header.Get("Content-Type"), body); err != nil {
		return c, err
	}
	if c.user == "" {
		_ = json.Unmarshal(c.inputs["id"], &c.user) // anything but a string leaves it empty
	}
	delete(c.inputs, "id")
	if !userForm.MatchString(c.user) {
		return c, errID
	}
	return c, limits.From(r.Context()).Work(r.Context(), false)
}
