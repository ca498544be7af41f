package kinds

import (
	"embed"
	"encoding/json"
	"fmt"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// Each built-in kind describes itself in the JSON that any module would send.
//
//go:embed descriptions/*.json
var descriptions embed.FS

func describeBuiltIn(kind string) (stages.Description, error) {
	var description stages.Description
	source, err := descriptions.ReadFile("descriptions/" + kind + ".json")
	if err == nil {
		err = json.Unmarshal(source, &description)
	}
	if err != nil {
		return description, fmt.Errorf("read the description of %q: %w", kind, err)
	}
	return description, nil
}

// decodeConfig reads a call's config over the defaults that config holds.
func decodeConfig(call stages.Call, config any) *failure.Failure {
	if err := json.Unmarshal(call.Config, config); err != nil {
		return failure.New(failure.InvalidConfig, "%v", err)
	}
	return nil
}

func failed(f *failure.Failure) stages.Result {
	return stages.Result{Status: stages.Failed, Failure: f}
}
