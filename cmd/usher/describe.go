package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// describeEvent says what an event is about, and what happened to that.
func describeEvent(event *queue.Event) (subject, text string) {
	detail := cmp.Or(event.Detail, event.Reason)
	if event.Failure != nil {
		detail = event.Failure.Detail
	}
	switch {
	case event.Type == queue.EventStage && event.TookMS > 0:
		return "  " + event.Stage, event.StageState + " in " + briefMS(event.TookMS)
	case event.Type == queue.EventStage:
		return "  " + event.Stage, joinParts(": ", event.StageState, detail)
	case event.Change != nil:
		return event.Type, joinParts(": ", strings.ReplaceAll(event.Change.State, "_", " "), event.Change.Detail)
	case event.Type == queue.Starting && event.WaitedMS >= 1000:
		detail = "after waiting " + briefMS(event.WaitedMS)
	case event.Type == queue.EventOutputs:
		detail = cmp.Or(detail, "changed")
	case event.Type == queue.EventRound:
		detail = fmt.Sprint(event.Round)
	}
	return event.Type, joinParts(": ", event.Stage, detail)
}

func describePosition(p wire.Position) string {
	text := p.Reason
	if p.Position > 0 { // A member of an array may not be on the list yet.
		text = joinParts(": ", fmt.Sprint("position ", p.Position), p.Reason)
	}
	if p.ETASeconds != nil {
		text += "; starts in about " + estimate(p.ETASeconds)
	}
	return text
}

func estimate(seconds *int) string {
	if seconds == nil {
		return ""
	}
	return strings.Replace(brief(time.Duration(*seconds)*time.Second), ".0s", "s", 1)
}

func briefMS(milliseconds int64) string { return brief(time.Duration(milliseconds) * time.Millisecond) }

// joinParts joins the parts that are not empty.
func joinParts(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// asText gives a string as it is, and any other value as JSON.
func asText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	encoded, _ := exact.Marshal(value) // it came from JSON
	return string(encoded)
}

// asPairs gives a map as name=value, in order of name.
func asPairs[V any](values map[string]V) []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, name+"="+asText(values[name]))
	}
	return pairs
}

// stageOrder lists a request's stages, parents first.
func stageOrder(r *wire.Request) []string {
	var order []string
	seen := map[string]bool{}
	var visit func(string)
	visit = func(name string) {
		if stage, known := r.Stages[name]; known && !seen[name] {
			seen[name] = true
			for _, parent := range stage.Parents {
				visit(parent)
			}
			order = append(order, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Stages)) {
		visit(name)
	}
	return order
}

// addressesOf gives a stage's services as port=address.
func addressesOf(stage queue.StageStatus) []string {
	services, _ := stage.Outputs["services"].(map[string]any)
	addresses := map[string]any{}
	for port, service := range services {
		if fields, ok := service.(map[string]any); ok {
			addresses[port] = fields["address"]
		}
	}
	return asPairs(addresses)
}

// stateOf adds to a request's state what it alone does not say.
func stateOf(r *wire.Request) string {
	switch {
	case r.Running:
		return "running"
	case r.State == queue.Claimed && r.Degraded:
		return "claimed (degraded)"
	case r.State == queue.Claimed && r.Change != nil && !r.Change.Over():
		return "claimed (changing)"
	}
	return r.State
}

func templateOf(r *wire.Request) string { return fmt.Sprintf("%s:%d", r.Template, r.Revision) }

// exitCodesOf gives a batch stage's exit codes by task.
func exitCodesOf(stage queue.StageStatus) map[string]any {
	codes, _ := stage.Outputs["exit_codes"].(map[string]any)
	return codes
}
