package client

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Problem is a call that Usher refused.
type Problem struct {
	Status int                               `json:"status"`
	Detail string                            `json:"detail"`
	Errors []struct{ Field, Message string } `json:"errors"`
}

func (p *Problem) Error() string {
	if p.Status == http.StatusUnauthorized {
		return p.Detail + " (give a token with --token or USHER_TOKEN)"
	}
	return p.Detail
}

// StatusOf returns the HTTP status behind err, or 0 if there is none.
func StatusOf(err error) int {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Status
	}
	return 0
}

// Temporary reports whether the same call may well succeed in a moment.
func Temporary(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	if _, away := errors.AsType[*unreachable](err); away {
		return true
	}
	status := StatusOf(err)
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

func readProblem(response *http.Response) *Problem {
	var problem Problem
	// A proxy in the way answers with a page of its own.
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&problem); err != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s", response.Request.URL.Redacted(), response.Status)
	}
	problem.Status = response.StatusCode
	return &problem
}

// unreachable is a call that got no answer.
type unreachable struct {
	addr  string
	cause error
}

func (e *unreachable) Error() string {
	return fmt.Sprintf("cannot reach Usher at %s (%v); start it with usher dev or usher serve, or set --addr or USHER_ADDR", e.addr, e.cause)
}

func (e *unreachable) Unwrap() error { return e.cause }
