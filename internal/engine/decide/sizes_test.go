package decide

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

var smallSizes = Sizes{Outputs: 1000, Config: 2000}

// settle steps an environment of one stage until it has nothing more to ask of its
// module, which answers Apply with the result. It returns the last decision.
func settle(t *testing.T, record *Record, blocks string, result stages.Result, sizes Sizes) Decision {
	t.Helper()
	template, err := templates.Load(templates.Source{Name: "lab", Files: map[string][]byte{"usher.hcl": []byte(`template "lab" {}` + "\n" + blocks)}})
	if err != nil {
		t.Fatal(err)
	}
	work := queue.Work{Spec: queue.Spec{Template: "lab", Pins: "lab:1", Inputs: "{}"}, Request: &queue.Request{ID: "r", State: queue.Starting}}
	if record == nil {
		record, _ = Decode("env", work)
	}
	observed := Observed{Work: work, Templates: map[string]Loaded{work.Pins: {Template: template}}, Sizes: sizes}
	for {
		decision := Step(record, observed, time.Time{})
		if len(decision.Calls) == 0 {
			return decision
		}
		record, observed.Answer = decision.Record, &Answer{Call: decision.Calls[0], Result: result}
	}
}

func TestWhatIsOverItsSizeFailsAndIsNotStored(t *testing.T) {
	large, done := strings.Repeat("x", 3000), stages.Result{Status: stages.Done}
	const plain = `stage "probe" "a" {}` + "\n"
	for name, c := range map[string]struct {
		blocks string
		result stages.Result
		want   string
	}{
		"the template's outputs": {plain + `output "o" { value = "` + large + `" }`, done, "the template's outputs have 3008 bytes, over the 1000 that --output-bytes"},
		"a sensitive output":     {plain + "output \"o\" {\n value = \"" + large + "\"\n sensitive = true\n}", done, "--output-bytes"},
		"a stage's outputs":      {plain, stages.Result{Status: stages.Done, Outputs: map[string]any{"o": large}}, "the stage's outputs have 3008 bytes"},
		"a stage's config":       {`stage "probe" "a" { value = "` + large + `" }`, done, "over the 2000 that --config-bytes"},
		"a stage's job":          {plain, stages.Result{Status: stages.Done, Workload: &stages.Workload{Job: []byte(`"` + large + `"`)}}, "the stage's job has 3002 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			decision := settle(t, nil, c.blocks, c.result, smallSizes)
			if f := decision.Progress.Stop.Failure; f == nil || f.Class != failure.Permanent || !strings.Contains(f.Detail, c.want) {
				t.Errorf("the failure is %+v, want %q", f, c.want)
			}
			if stored, _ := json.Marshal([]any{decision.Record, decision.Record.Stages}); strings.Contains(string(stored), large) {
				t.Error("it is stored all the same")
			}
		})
	}
}

func TestALoweredSizeEndsNothingThatRuns(t *testing.T) {
	large := strings.Repeat("x", 3000)
	blocks := `stage "probe" "a" { value = "` + large + `" }` + "\n" + `output "o" { value = "` + large + `" }`
	result := stages.Result{Status: stages.Done, Outputs: map[string]any{"o": large}}
	record := settle(t, nil, blocks, result, DefaultSizes).Record
	record.Stages["a"].Refresh = true
	if decision := settle(t, record, blocks, result, smallSizes); !decision.AtRest || decision.Progress.Outputs["o"] != large {
		t.Errorf("it is not at rest, and its failure is %+v", decision.Progress.Stop.Failure)
	}
}

func TestAModulesTextsAreShortenedAfterTheyAreMasked(t *testing.T) {
	const secret = "a secret that lies across the cut"
	text := strings.Repeat("é", longestText/2-10) + secret + strings.Repeat("x", 1<<20)
	result := stages.Result{
		Status: stages.Failed, Notice: text, Outputs: map[string]any{"key": secret}, Sensitive: []string{"key"},
		Failure: &failure.Failure{Class: failure.Permanent, Reason: "broken", Detail: text, Logs: append(slices.Repeat([]string{text}, 9), "last")},
	}
	progress := settle(t, nil, `stage "probe" "a" {}`, result, DefaultSizes).Progress
	if logs := progress.Stop.Failure.Logs; logs[len(logs)-1] != "last" {
		t.Error("the last line of the logs is lost")
	}
	stored, _ := json.Marshal([]any{progress.Events, progress.Stop, progress.Status})
	if len(stored) > 1<<19 || strings.Contains(string(stored), "a secret") {
		t.Errorf("%d bytes are stored, or a part of the secret", len(stored))
	}
}
