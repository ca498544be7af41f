package decide

import (
	"maps"
	"reflect"
	"slices"

	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/templates"
)

// takeTraffic keeps the instances that should get calls, where they are not the
// ones in the stage's outputs.
func (s *Stage) takeTraffic(seen workload.Observation) {
	var traffic map[string]any
	if err := convert(seen.Traffic, &traffic); err != nil {
		panic(err) // services are plain JSON
	}
	for label, service := range traffic {
		traffic[label] = onlyAt(service.(map[string]any), seen.Endpoints)
	}
	s.Run.Traffic, s.Run.Diverted = nil, !s.Run.Batch && s.Previous != "" && !reflect.DeepEqual(traffic, s.Outputs[servicesOutput])
	if s.Run.Diverted {
		s.Run.Traffic = traffic
	}
}

// onlyAt leaves out of a service the instances whose address is not, or no longer, their own.
func onlyAt(service map[string]any, endpoints []string) map[string]any {
	instances, listed := service["instances"].([]any)
	if !listed {
		instances = []any{service}
	}
	own := slices.DeleteFunc(slices.Clone(instances), func(in any) bool {
		return !slices.Contains(endpoints, in.(map[string]any)["address"].(string))
	})
	if len(own) < len(instances) {
		service["instances"] = own
	}
	return service
}

// liveOutcome is what a stage that follows sees of one that has been done, whatever
// is happening to it now. A service that nobody serves has no instances.
func (r *Record) liveOutcome(s *Stage) templates.Outcome {
	outcome := templates.Outcome{Outputs: maps.Clone(s.Outputs), Sensitive: s.Sensitive}
	stored, isService := s.Outputs[servicesOutput].(map[string]any)
	if !isService || s.Run == nil || s.Run.Batch || !s.Run.Diverted && r.Ledger.Has(s.Name) {
		return outcome
	}
	services := map[string]any{}
	for label, service := range stored {
		unserved := maps.Clone(service.(map[string]any))
		unserved["instances"] = []any{}
		services[label] = unserved
	}
	if r.Ledger.Has(s.Name) {
		maps.Copy(services, s.Run.Traffic)
	}
	outcome.Outputs[servicesOutput] = services
	return outcome
}

// follows reports whether the stage's kind directs traffic, as far as is known.
func (p *pass) follows(s *Stage) bool {
	if follows, described := p.in.Follows[s.Kind]; described && s.Undescribed() {
		s.Follows = &follows
	}
	return s.Follows != nil && *s.Follows
}

// liveOutcomes is what a stage that follows is configured from. It reports false
// while one of its parents has never been done.
func (p *pass) liveOutcomes(def *templates.Stage) (map[string]templates.Outcome, bool) {
	outcomes := maps.Clone(p.outcomes)
	for _, name := range def.Parents {
		parent := p.Stages[name]
		outcome, known := outcomes[name]
		switch {
		case outcome.Skipped || outcome.Failed:
		case parent.Previous != "":
			outcomes[name] = p.liveOutcome(parent)
		case !known:
			return nil, false
		}
	}
	return outcomes, true
}

// followMeanwhile keeps a stage that has been done pointed at its parents'
// instances while those are updated or repaired. Any other difference can wait.
func (p *pass) followMeanwhile(def *templates.Stage, s *Stage, outcomes map[string]templates.Outcome) {
	if s.Previous == "" || s.Kind != def.Kind || p.Change.singlesOut(s) || s.Phase != Done && !s.applying() {
		return
	}
	if want, err := p.template.Evaluate(def.Name, ScopeOf(p.spec, p.work.Request, outcomes)); err == nil && want.Enabled {
		p.converge(def, s, outcomes)
	}
}
