package auth

import (
	"fmt"
	"net/http"
	"time"
)

// Refusal is a call that is turned away. Any other error from this package
// means that Redis or the OIDC issuer could not be reached.
type Refusal struct {
	// Status is the HTTP status to answer with.
	Status  int
	Message string
	// RetryAfter comes with the status 429.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

func badToken(cause any) *Refusal {
	return refuse(http.StatusUnauthorized, "the token is refused: %v", cause)
}
