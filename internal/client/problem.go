package client

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

// Problem is a call that Usher refused.
type Problem struct {
	Status int                               `json:"status"`
	Detail string                            `json:"detail"`
	Errors []struct{ Field, Message string } `json:"errors"`

	RetryAfter time.Duration `json:"-"`
	// begun is set if it ended a command that was running.
	begun bool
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
	if _, away := errors.AsType[*Unreachable](err); away {
		return true
	}
	if problem, ok := errors.AsType[*Problem](err); ok && problem.begun {
		return false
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
	problem.RetryAfter = retryAfter(response.Header)
	return &problem
}

func retryAfter(header http.Header) time.Duration {
	seconds, _ := strconv.Atoi(header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

// Unsent reports whether no connection was made, so that the call has had no effect.
func Unsent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && (failed.Op == "dial" || failed.Op == "proxyconnect")
}

// Unreachable is a call that got no answer, or only part of one.
type Unreachable struct {
	Addr  string
	Cause error
}

func (e *Unreachable) Error() string {
	return fmt.Sprintf("cannot reach Usher at %s (%v); start it with usher dev or usher serve, or set --addr or USHER_ADDR", e.Addr, e.Cause)
}

func (e *Unreachable) Unwrap() error { return e.Cause }
