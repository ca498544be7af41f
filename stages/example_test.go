package stages_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/usherq/usher/stages"
)

// greeting is a whole module: Base supplies every other method.
type greeting struct{ stages.Base }

func (greeting) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "greeting", Gives: []stages.Output{{Name: "text", Type: "text"}}}, nil
}

func (greeting) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	var config struct{ Name string }
	if err := json.Unmarshal(call.Config, &config); err != nil {
		return stages.Result{}, err
	}
	return stages.Result{Status: stages.Done, Outputs: map[string]any{"text": "Hello, " + config.Name}}, nil
}

func ExampleHandler() {
	const secret = "the module's own secret"
	handler := stages.Handler(greeting{}, stages.HandlerOptions{Secrets: []string{secret}})

	// A program gives the handler to an http.Server. This calls it as Usher would.
	const body = `{"stage": "hello", "action": "create", "config": {"name": "Lund"}}`
	request := httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/apply", strings.NewReader(body))
	request.Header = stages.Signer{Secret: secret, KeyID: "any"}.Sign("apply", []byte(body), time.Now())
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, request)

	fmt.Println(answer.Body)
	// Output: {"status":"done","outputs":{"text":"Hello, Lund"}}
}
