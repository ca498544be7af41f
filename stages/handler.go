package stages

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
)

// MaxMessage is the most bytes that a call or an answer may have.
const MaxMessage = 1 << 20

// HandlerOptions configures Handler.
type HandlerOptions struct {
	// Secrets holds the secret with which the module is registered, and while
	// that is being replaced, the new one too. With none, every call is refused.
	Secrets []string
}

// Handler serves a module by Usher's JSON protocol. Each method is a POST to a
// path that ends in its name in lower case, so the handler can be mounted under
// any prefix.
func Handler(module Module, options HandlerOptions) http.Handler {
	return &handler{secrets: options.Secrets, methods: map[string]method{
		"describe": func(ctx context.Context, _ message) (any, error) { return module.Describe(ctx) },
		"read":     func(ctx context.Context, m message) (any, error) { return module.Read(ctx, m.Call) },
		"plan":     func(ctx context.Context, m message) (any, error) { return module.Plan(ctx, m.Call) },
		"apply":    func(ctx context.Context, m message) (any, error) { return module.Apply(ctx, m.Call) },
		"destroy":  func(ctx context.Context, m message) (any, error) { return module.Destroy(ctx, m.Call) },
		"notify":   func(ctx context.Context, m message) (any, error) { return module.Notify(ctx, m.Call, m.Event) },
	}}
}

type handler struct {
	secrets []string
	methods map[string]method
}

type method func(context.Context, message) (any, error)

// message is the body of a call.
type message struct {
	Call
	Event Event `json:"event"`
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	serve, ok := h.methods[name]
	if !ok {
		http.Error(w, "a module has describe, read, plan, apply, destroy and notify", http.StatusNotFound)
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "every call is a POST", http.StatusMethodNotAllowed)
		return
	}
	m, status, err := h.receive(w, r, name)
	if err != nil {
		http.Error(w, err.Error(), status)
		return
	}
	answer, err := serve(r.Context(), m)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	body, err := json.Marshal(answer)
	if err != nil {
		http.Error(w, "encode the answer: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // Usher repeats a call whose answer is lost.
}

// receive reads and verifies a call. An error comes with its HTTP status.
func (h *handler) receive(w http.ResponseWriter, r *http.Request, name string) (message, int, error) {
	var m message
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxMessage))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return m, http.StatusRequestEntityTooLarge, errors.New("the call is over 1 MiB")
	}
	if err != nil {
		return m, http.StatusBadRequest, fmt.Errorf("read the call: %w", err)
	}
	if err := verify(h.secrets, r.Header, name, body); err != nil {
		return m, http.StatusUnauthorized, err
	}
	if err := json.Unmarshal(body, &m); err != nil {
		return m, http.StatusBadRequest, fmt.Errorf("decode the call: %w", err)
	}
	return m, http.StatusOK, nil
}
