package engine

import (
	"maps"
	"reflect"
	"slices"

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

func (w *worker) takeOutputs(s *stage, result stages.Result, description stages.Description) error {
	outputs := map[string]any{}
	if err := convert(result.Outputs, &outputs); err != nil {
		return err
	}
	hidden := declaredSensitive(result, description)
	delete(outputs, servicesOutput)
	delete(outputs, exitCodesOutput)
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if !slices.Contains(hidden, name) && w.Secrets.Within(outputs[name]) {
			hidden = append(hidden, name)
		}
	}
	for _, name := range []string{servicesOutput, exitCodesOutput} {
		if value, ok := s.Outputs[name]; ok && result.Workload != nil {
			outputs[name] = value
		}
	}
	s.Sensitive = hidden
	w.setOutputs(s, outputs)
	return nil
}

func (w *worker) setOutputs(s *stage, outputs map[string]any) {
	if s.Previous != "" && len(outputs)+len(s.Outputs) > 0 && !reflect.DeepEqual(outputs, s.Outputs) {
		w.tellNeighbours(s, stages.EventChanged, "")
	}
	s.Outputs = outputs
}
