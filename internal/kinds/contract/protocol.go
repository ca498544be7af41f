package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/stages"
)

func (t *trial) describe(ctx context.Context) (err error) {
	if t.description, err = t.module.Describe(ctx); err != nil {
		return err
	}
	return kinds.CheckDescription(t.description)
}

func (t *trial) chooseConfig(context.Context) error {
	var samples struct{ Examples []json.RawMessage }
	_ = json.Unmarshal(t.description.Schema, &samples) // A schema may be absent, or a boolean.
	if t.options.Config == nil {
		t.options.Config = json.RawMessage("{}")
		if len(samples.Examples) > 0 {
			t.options.Config = samples.Examples[0]
		}
		if len(samples.Examples) > 1 && t.options.Changed == nil {
			t.options.Changed = samples.Examples[1]
		}
	}
	schema, err := kinds.CompileSchema(t.description.Schema)
	if err != nil {
		return err
	}
	for _, config := range []json.RawMessage{t.options.Config, t.options.Changed} {
		if faults := schema.Check(config); config != nil && len(faults) > 0 {
			return fmt.Errorf(`%s does not fit the schema: %s; pass --config, or put "examples" in the schema`, config, faults[0].Message)
		}
	}
	t.call.Action, t.call.Config = stages.Create, t.options.Config
	return nil
}

// refuseForgeries only ever asks for a plan, so a module that lets a call
// through has changed nothing.
func (t *trial) refuseForgeries(ctx context.Context) error {
	body, err := json.Marshal(t.call)
	if err != nil {
		return err
	}
	signer, now := stages.Signer{Secret: t.options.Secret, KeyID: newID()}, time.Now()
	var problems []error
	for _, forgery := range []struct {
		what   string
		header http.Header
	}{
		{"no signature", http.Header{}},
		{"another module's secret", stages.Signer{Secret: newID(), KeyID: newID()}.Sign("plan", body, now)},
		{"the signature of another body", signer.Sign("plan", []byte("{}"), now)},
		{"the signature of another method", signer.Sign("read", body, now)},
		{"a signature that is an hour old", signer.Sign("plan", body, now.Add(-time.Hour))},
	} {
		if err := t.expectStatus(ctx, http.StatusUnauthorized, forgery.header, body); err != nil {
			problems = append(problems, fmt.Errorf("a call with %s %w", forgery.what, err))
		}
	}
	return errors.Join(problems...)
}

func (t *trial) ignoreNewFields(ctx context.Context) error {
	body, err := json.Marshal(struct {
		stages.Call
		New bool `json:"from_a_later_version"`
	}{t.call, true})
	if err != nil {
		return err
	}
	header := stages.Signer{Secret: t.options.Secret, KeyID: newID()}.Sign("plan", body, time.Now())
	if err := t.expectStatus(ctx, http.StatusOK, header, body); err != nil {
		return fmt.Errorf("a call with one more field %w", err)
	}
	return nil
}

func (t *trial) expectStatus(ctx context.Context, want int, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(t.options.URL, "/")+"/plan", bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("could not be made: %w", err)
	}
	header.Set("Content-Type", "application/json")
	request.Header, request.Close = header, true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("got no answer, and should get HTTP %d: %w", want, err)
	}
	_ = response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("got HTTP %d, not %d", response.StatusCode, want)
	}
	return nil
}
