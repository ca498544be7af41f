package queue

import (
	"context"
	"encoding/json"
)

// longestMetadata keeps large data out of Redis.
const longestMetadata = 4096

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

func (m *Message) decodeReply(part any) error { return decodeJSON(part, m) }

// Flag says that a stage has data ready.
type Flag struct {
	Stage string
	// To is "parents" or "children".
	To string
	// Round must be the environment's current one.
	Round    int
	Metadata json.RawMessage
}

type signalArgs struct {
	Environment string `json:"environment"`
	Message     string `json:"message"`
	Round       int    `json:"round"`
	Data        string `json:"data,omitempty"`
}

type roundArgs struct {
	Environment string `json:"environment"`
	From        *int   `json:"from,omitempty"`
}

type roundReply struct {
	Round   int    `reply:"round"`
	Secret  string `reply:"secret"`
	Request string `reply:"request"`
}

var (
	signalScript = newScript[signalArgs, done]("signal")
	roundScript  = newScript[roundArgs, roundReply]("round")
)

// Tell has a stage's module notified with an event of the given type. The
// event's detail is unique, so that a module can tell one delivered twice.
func (q *Queue) Tell(ctx context.Context, environment, stage, eventType string) error {
	message := encodeJSON(Message{Type: eventType, Stage: stage, Detail: newID()})
	return signalScript.do(ctx, q, signalArgs{Environment: environment, Message: message})
}

// Flag tells a stage's parents or children, and publishes an event for tasks to
// follow. A flag from another round is dropped, with ErrStale.
func (q *Queue) Flag(ctx context.Context, environment string, flag Flag) error {
	switch {
	case flag.To != "parents" && flag.To != "children":
		return refuse(ErrInvalid, `a flag goes to "parents" or "children", not %q`, flag.To)
	case len(flag.Metadata) > longestMetadata:
		return refuse(ErrInvalid, "a flag's metadata may take %d bytes, not %d; say where the data is instead", longestMetadata, len(flag.Metadata))
	case len(flag.Metadata) > 0 && !json.Valid(flag.Metadata):
		return refuse(ErrInvalid, "a flag's metadata must be JSON")
	}
	return signalScript.do(ctx, q, signalArgs{
		Environment: environment, Round: flag.Round,
		Message: encodeJSON(Message{Type: EventFlag, Stage: flag.Stage, To: flag.To, Round: flag.Round, Metadata: flag.Metadata}),
		Data:    encodeJSON(EventData{Stage: flag.Stage, To: flag.To, Round: flag.Round, Metadata: flag.Metadata}),
	})
}

// AdvanceRound moves an environment on from a round, and returns the new one. It
// fails with ErrStale if the environment is in another. The first round is 0.
func (q *Queue) AdvanceRound(ctx context.Context, environment string, from int) (int, error) {
	reply, err := roundScript.run(ctx, q, roundArgs{Environment: environment, From: &from})
	return reply.Round, err
}
