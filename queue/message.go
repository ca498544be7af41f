package queue

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
)

const (
	// TokenPrefix begins every token that Work.Token makes.
	TokenPrefix = "usher-stage."
	// longestMetadata keeps large data out of Redis.
	longestMetadata = 4096
)

// Message is news for an environment's stages, which its worker delivers.
type Message struct {
	Type string `json:"type"`
	// Stage is who is told, or with To, whose "parents" or "children" are.
	Stage    string          `json:"stage"`
	To       string          `json:"to,omitempty"`
	Detail   string          `json:"detail,omitempty"`
	Round    int             `json:"round,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Flag says that a stage has data ready.
type Flag struct {
	Stage string
	// To is "parents" or "children".
	To string
	// Round must be the environment's current one.
	Round    int
	Metadata json.RawMessage
}

// Bearer is the stage that a token speaks for.
type Bearer struct {
	Environment, Stage string
	// Request is empty while the environment is in a pool.
	Request string
	Round   int
}

var (
	signalScript = newScript("signal")
	roundScript  = newScript("round")
)

// Tell has a stage's module notified with an event of the given type. The
// event's detail is unique, so that a module can tell one delivered twice.
func (q *Queue) Tell(ctx context.Context, environment, stage, eventType string) error {
	message := encode(Message{Type: eventType, Stage: stage, Detail: newID()})
	return q.run(ctx, signalScript, args{"environment": environment, "message": message}).Err()
}

// Flag tells a stage's parents or children, and publishes an event for tasks to
// follow. A flag from another round is dropped, with ErrStale.
func (q *Queue) Flag(ctx context.Context, environment string, flag Flag) error {
	switch {
	case flag.To != "parents" && flag.To != "children":
		return refusal(ErrInvalid, `a flag goes to "parents" or "children", not %q`, flag.To)
	case len(flag.Metadata) > longestMetadata:
		return refusal(ErrInvalid, "a flag's metadata may take %d bytes, not %d; say where the data is instead", longestMetadata, len(flag.Metadata))
	case len(flag.Metadata) > 0 && !json.Valid(flag.Metadata):
		return refusal(ErrInvalid, "a flag's metadata must be JSON")
	}
	return q.run(ctx, signalScript, args{
		"environment": environment, "round": flag.Round,
		"message": encode(Message{Type: EventFlag, Stage: flag.Stage, To: flag.To, Round: flag.Round, Metadata: flag.Metadata}),
		"data":    encode(EventData{Stage: flag.Stage, To: flag.To, Round: flag.Round, Metadata: flag.Metadata}),
	}).Err()
}

// AdvanceRound moves an environment on from a round, and returns the new one. It
// fails with ErrStale if the environment is in another. The first round is 0.
func (q *Queue) AdvanceRound(ctx context.Context, environment string, from int) (int, error) {
	reply, err := q.run(ctx, roundScript, args{"environment": environment, "from": from}).Slice()
	if err != nil {
		return 0, err
	}
	return int(asInt(reply[0])), nil
}

// Token returns a token that speaks for one stage until the environment is gone.
func (w Work) Token(stage string) string { return stageToken(w.id, w.secret, stage) }

func stageToken(environment, secret, stage string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(stage))
	return TokenPrefix + environment + "." + stage + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// Authenticate says whom a token from Work.Token speaks for, or fails with ErrNotFound.
func (q *Queue) Authenticate(ctx context.Context, token string) (Bearer, error) {
	invalid := refusal(ErrNotFound, "the token is not one of a live environment")
	parts := strings.Split(strings.TrimPrefix(token, TokenPrefix), ".")
	if len(parts) != 3 {
		return Bearer{}, invalid
	}
	reply, err := q.run(ctx, roundScript, args{"environment": parts[0]}).Slice()
	if err != nil {
		return Bearer{}, err
	}
	if !hmac.Equal([]byte(token), []byte(stageToken(parts[0], asText(reply[1]), parts[1]))) {
		return Bearer{}, invalid
	}
	return Bearer{Environment: parts[0], Stage: parts[1], Request: asText(reply[2]), Round: int(asInt(reply[0]))}, nil
}
