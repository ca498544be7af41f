package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// anyType matches every type, whether it is given or taken.
	anyType = "any"
	// failureOutput is set by Usher on a stage of any kind that fails.
	failureOutput = "failure"
)

// checkConnections holds a stage's references against what its parents give and
// what its kind takes.
func (c *check) checkConnections(stage *templates.Stage) {
	for _, reference := range stage.References {
		c.checkGiven(reference)
	}
	description := c.described[stage.Name]
	for _, input := range description.Takes {
		c.checkTaken(stage, input)
	}
	for _, output := range description.Gives {
		c.checkFanOut(stage, output)
	}
}

func (c *check) checkGiven(reference templates.Reference) {
	giver, known := c.described[reference.Stage]
	if !known || len(reference.Path) == 0 || reference.Path[0] == failureOutput {
		return
	}
	var names []string
	for _, output := range giver.Gives {
		names = append(names, output.Name)
	}
	if !slices.Contains(names, reference.Path[0]) {
		c.refuse(reference.File, reference.Line, "stage %q gives no output %q%s",
			reference.Stage, reference.Path[0], choices(reference.Path[0], "outputs", names))
	}
}

// checkTaken counts the references of a type that the field accepts. Those to
// plain values may stand beside them, as a condition does.
func (c *check) checkTaken(stage *templates.Stage, input stages.Input) {
	var connected []string
	var wrong *templates.Reference
	for _, reference := range stage.References {
		if reference.Field != input.Field {
			continue
		}
		if _, known := c.described[reference.Stage]; !known {
			return // its kind is refused already
		}
		switch given := c.typeOf(reference); {
		case Accepts(input, given) && !slices.Contains(connected, written(reference)):
			connected = append(connected, written(reference))
		case !Accepts(input, given) && wrong == nil:
			wrong = &reference
		}
	}
	file, line := stage.Position(input.Field)
	takes := fmt.Sprintf("stage %q: %s takes %s", stage.Name, input.Field, wanted(input))
	switch {
	case wrong != nil && (len(connected) == 0 || c.typeOf(*wrong) != "" && input.Max != 1):
		c.refuse(wrong.File, wrong.Line, "%s, but %s is %s%s", takes, written(*wrong), describeType(c.typeOf(*wrong)), c.candidates(stage, input))
	case len(connected) < input.Min:
		c.refuse(file, line, "%s, but has %d%s", takes, len(connected), c.candidates(stage, input))
	case input.Max > 0 && len(connected) > input.Max && !c.alternatives(stage, input):
		c.refuse(file, line, "%s, but has %d: %s", takes, len(connected), strings.Join(connected, ", "))
	}
}

// alternatives reports whether the field's references are choices, as in
// try(a, b), rather than a collection: its value then holds few enough.
func (c *check) alternatives(stage *templates.Stage, input stages.Input) bool {
	list, isList := c.configs[stage.Name][input.Field].([]any)
	return !isList || len(list) <= input.Max
}

func (c *check) checkFanOut(stage *templates.Stage, output stages.Output) {
	var users []string
	for _, other := range c.template.Stages {
		if slices.ContainsFunc(other.References, func(r templates.Reference) bool {
			return r.Stage == stage.Name && len(r.Path) > 0 && r.Path[0] == output.Name
		}) {
			users = append(users, other.Name)
		}
	}
	switch {
	case len(users) < output.Min:
		c.refuse(stage.File, stage.Line, "stage %q: at least %d stages must use its output %q, and %d do",
			stage.Name, output.Min, output.Name, len(users))
	case output.Max > 0 && len(users) > output.Max:
		c.refuse(stage.File, stage.Line, "stage %q: at most %d stages may use its output %q, and %d do: %s",
			stage.Name, output.Max, output.Name, len(users), strings.Join(users, ", "))
	}
}

// typeOf returns the type of the output that a reference names, or "" for a
// plain value: anything above or below a typed output.
func (c *check) typeOf(reference templates.Reference) string {
	for _, output := range c.described[reference.Stage].Gives {
		depth := 1
		if output.Keyed {
			depth = 2
		}
		if len(reference.Path) > 0 && reference.Path[0] == output.Name && (len(reference.Path) == depth || output.Type == anyType) {
			return output.Type
		}
	}
	return ""
}

// Accepts reports whether a field may be connected to an output of the given type.
func Accepts(input stages.Input, given string) bool {
	return given == anyType || slices.Contains(input.Types, anyType) || slices.Contains(input.Types, given)
}

// candidates ends a message with what could be connected without a cycle.
func (c *check) candidates(stage *templates.Stage, input stages.Input) string {
	var valid []string
	for _, other := range c.template.Stages {
		if c.descends(other, stage.Name) {
			continue
		}
		for _, output := range c.described[other.Name].Gives {
			if !Accepts(input, output.Type) {
				continue
			}
			name := "stage." + other.Name + "." + output.Name
			if !output.Keyed {
				valid = append(valid, name)
				continue
			}
			for _, key := range c.keysOf(other.Name, output.Name) {
				valid = append(valid, name+"."+key)
			}
		}
	}
	if len(valid) == 0 {
		return "; no earlier stage gives one"
	}
	return "; choose from " + strings.Join(valid, ", ")
}

// descends reports whether a stage is the named one or comes after it.
func (c *check) descends(stage *templates.Stage, name string) bool {
	below := map[string]bool{name: true}
	for _, other := range c.template.Stages { // parents come first
		if slices.ContainsFunc(other.Parents, func(parent string) bool { return below[parent] }) {
			below[other.Name] = true
		}
	}
	return below[stage.Name]
}

func wanted(input stages.Input) string {
	types := fmt.Sprintf("of type %s", strings.Join(input.Types, " or "))
	switch {
	case input.Min == 1 && input.Max == 1:
		return "one connection " + types
	case input.Max == 0:
		return fmt.Sprintf("%d or more connections %s", input.Min, types)
	}
	return fmt.Sprintf("%d to %d connections %s", input.Min, input.Max, types)
}

func describeType(given string) string {
	if given == "" {
		return "a plain value"
	}
	return "of type " + given
}

func written(reference templates.Reference) string {
	return strings.Join(append([]string{"stage", reference.Stage}, reference.Path...), ".")
}

// keysOf lists the keys of a keyed output, as far as they can be known.
func (c *check) keysOf(stage, output string) []string {
	if ports, runs := c.ports[stage]; runs && output == "services" {
		return ports
	}
	return []string{"NAME"}
}
