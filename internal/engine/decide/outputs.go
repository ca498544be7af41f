package decide

import (
	"maps"
	"reflect"
	"slices"

	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/stages"
)

// The outputs that come from a stage's workload, which no module can set.
const (
	servicesOutput  = "services"
	exitCodesOutput = "exit_codes"
)

func declaredSensitive(result stages.Result, description stages.Description) []string {
	names := slices.Clone(result.Sensitive)
	for _, output := range description.Gives {
		if output.Sensitive {
			names = append(names, output.Name)
		}
	}
	return names
}

func (p *pass) takeOutputs(s *Stage, result stages.Result, description stages.Description) error {
	if description.Sleeps && result.Outputs == nil && s.Previous != "" {
		return nil
	}
	outputs := map[string]any{}
	if err := convert(result.Outputs, &outputs); err != nil {
		return err
	}
	delete(outputs, servicesOutput)
	delete(outputs, exitCodesOutput)
	if err := p.in.Sizes.checkOutputs("stage's", outputs, s.Outputs); err != nil {
		return err
	}
	hidden := declaredSensitive(result, description)
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if !slices.Contains(hidden, name) && p.Secrets.Within(outputs[name]) {
			hidden = append(hidden, name)
		}
	}
	for _, name := range []string{servicesOutput, exitCodesOutput} {
		if value, ok := s.Outputs[name]; ok && result.Workload != nil {
			outputs[name] = value
		}
	}
	s.Sensitive = append(hidden, s.carryCollected(outputs)...)
	p.setOutputs(s, outputs)
	return nil
}

func (p *pass) setOutputs(s *Stage, outputs map[string]any) {
	if s.Previous != "" && len(outputs)+len(s.Outputs) > 0 && !reflect.DeepEqual(outputs, s.Outputs) {
		p.tellNeighbours(s, stages.EventChanged, "")
	}
	s.Outputs = outputs
}

func (p *pass) takeWorkloadOutputs(s *Stage, seen workload.Observation) {
	observed := map[string]any{servicesOutput: map[string]any{}}
	if seen.Services != nil {
		observed[servicesOutput] = seen.Services
	}
	if seen.ExitCodes != nil {
		observed[exitCodesOutput] = seen.ExitCodes
	}
	outputs := map[string]any{}
	maps.Copy(outputs, s.Outputs)
	if err := convert(observed, &outputs); err != nil {
		panic(err) // services and exit codes are plain JSON
	}
	p.setOutputs(s, outputs)
}
