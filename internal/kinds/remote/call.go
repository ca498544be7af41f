package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/stages"
)

const (
	attempts   = 3
	firstPause = 50 * time.Millisecond
	maxExcerpt = 200
)

// ask makes a call and decodes the answer, which check may refuse.
func ask[T any](ctx context.Context, m *Module, method string, message any, check func(*T) error) (T, error) {
	var answer, none T
	body, err := json.Marshal(message)
	if err != nil {
		return none, fmt.Errorf("encode the call to %s: %w", method, err)
	}
	if len(body) > stages.MaxMessage {
		return none, failure.New(failure.InvalidConfig, "the call to module %q would be over 1 MiB; pass large data by address", m.options.Name)
	}
	reply, err := m.call(ctx, method, body)
	if err != nil {
		return none, err
	}
	if err = exact.Unmarshal(reply, &answer); err == nil && check != nil {
		err = check(&answer)
	}
	if err != nil {
		return none, m.away(fmt.Errorf("gave a wrong answer to %s: %w", method, err))
	}
	return answer, nil
}

func (m *Module) away(cause error) error {
	return failure.New(failure.ModuleAway, "module %q %v", m.options.Name, cause)
}

// call sends a body within the module's bounds and returns the reply.
func (m *Module) call(caller context.Context, method string, body []byte) ([]byte, error) {
	keyID, err := m.options.KeyID(caller)
	if err != nil {
		return nil, fmt.Errorf("sign the call to %s: %w", method, err)
	}
	signer := stages.Signer{Secret: m.options.Secret, KeyID: keyID}
	if err := m.breaker.allow(caller, func() error { return m.probe(signer) }); err != nil {
		return nil, m.away(err)
	}
	if err := m.acquire(caller); err != nil {
		return nil, err
	}
	defer func() { <-m.slots }()

	reply, err := m.retry(caller, signer, method, body)
	if err == nil {
		return reply, nil
	}
	if caller.Err() != nil {
		return nil, fmt.Errorf("call %s: %w", method, caller.Err())
	}
	// An error that the module itself gives may be about this one request, and
	// must not cut off the others.
	if errors.Is(err, errSilent) {
		m.breaker.trip(err)
	}
	return nil, m.away(err)
}

// acquire takes one of the module's slots.
func (m *Module) acquire(ctx context.Context) error {
	select {
	case m.slots <- struct{}{}:
		return nil
	case <-time.After(m.options.Timeout / 10):
		return m.away(fmt.Errorf("is busy with %d calls", m.options.Concurrency))
	case <-ctx.Done():
		return fmt.Errorf("wait for module %q: %w", m.options.Name, ctx.Err())
	}
}

func (m *Module) retry(ctx context.Context, signer stages.Signer, method string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, m.options.Timeout, fmt.Errorf("%w within %s", errSilent, m.options.Timeout))
	defer cancel()
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstPause
	return backoff.Retry(ctx, func() ([]byte, error) {
		return m.post(ctx, signer, method, body)
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(attempts))
}

// probe returns an error if the module still gives no answer of any sort.
func (m *Module) probe(signer stages.Signer) error {
	ctx, cancel := context.WithTimeout(context.Background(), m.options.Timeout)
	defer cancel()
	if _, err := m.post(ctx, signer, "describe", []byte("{}")); errors.Is(err, errSilent) {
		return err
	}
	return nil
}

var errSilent = errors.New("does not answer")

// post makes one attempt.
func (m *Module) post(ctx context.Context, signer stages.Signer, method string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.options.URL+"/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	request.Header = signer.Sign(method, body, time.Now())
	request.Header.Set("Content-Type", "application/json")
	response, err := m.client.Do(request)
	if err != nil {
		return nil, silent(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(io.LimitReader(response.Body, stages.MaxMessage+1))
	if err != nil {
		return nil, silent(err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, refusal(method, response.StatusCode, reply)
	}
	if len(reply) > stages.MaxMessage {
		return nil, backoff.Permanent(fmt.Errorf("answered %s with more than 1 MiB", method))
	}
	return reply, nil
}

// silent words a network error without the address, since clients read it.
func silent(err error) error {
	if inner, ok := errors.AsType[*net.OpError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("%w (%w)", errSilent, err)
}

func refusal(method string, status int, reply []byte) error {
	excerpt := strings.ToValidUTF8(string(reply[:min(len(reply), maxExcerpt)]), "")
	excerpt = strings.Join(strings.Fields(excerpt), " ")
	if status == http.StatusUnauthorized {
		excerpt = "it refuses the signature; check its secret and its clock"
	}
	err := errors.New(strings.TrimSuffix(fmt.Sprintf("answered %s with HTTP %d: %s", method, status, excerpt), ": "))
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return err
	}
	return backoff.Permanent(err)
}
