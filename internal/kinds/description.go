package kinds

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/usherq/usher/stages"
)

// Kinds, fields and outputs are all written as identifiers in a template.
var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// reservedFields are read by Usher in every stage block, and reach no module.
var reservedFields = []string{"after", "when", "on_failure_of", "timeout", "retries"}

// CheckDescription says what, if anything, is wrong with a description.
func CheckDescription(d stages.Description) error {
	if !identifier.MatchString(d.Kind) {
		return fmt.Errorf("the kind %q is not a name of up to 64 letters, digits, _ and -", d.Kind)
	}
	schema, err := CompileSchema(d.Schema)
	if err != nil {
		return err
	}
	for _, field := range schema.Fields() {
		if slices.Contains(reservedFields, field) {
			return fmt.Errorf("the schema has the field %q, which Usher keeps for itself in every stage", field)
		}
	}
	if err := checkTakes(d.Takes); err != nil {
		return err
	}
	return checkGives(d.Gives)
}

func checkTakes(takes []stages.Input) error {
	var seen []string
	for _, input := range takes {
		switch {
		case !identifier.MatchString(input.Field) || slices.Contains(seen, input.Field):
			return fmt.Errorf("takes: the field %q is repeated or is not a name", input.Field)
		case len(input.Types) == 0:
			return fmt.Errorf("takes: the field %q lists no types", input.Field)
		case !validBounds(input.Min, input.Max):
			return fmt.Errorf("takes: the field %q has min %d and max %d", input.Field, input.Min, input.Max)
		}
		seen = append(seen, input.Field)
	}
	return nil
}

func checkGives(gives []stages.Output) error {
	var seen []string
	for _, output := range gives {
		switch {
		case !identifier.MatchString(output.Name) || slices.Contains(seen, output.Name):
			return fmt.Errorf("gives: the output %q is repeated or is not a name", output.Name)
		case output.Name == "failure":
			return fmt.Errorf("gives: Usher itself sets %q, when a stage fails", output.Name)
		case output.Type == "":
			return fmt.Errorf("gives: the output %q has no type", output.Name)
		case !validBounds(output.Min, output.Max):
			return fmt.Errorf("gives: the output %q has min %d and max %d", output.Name, output.Min, output.Max)
		}
		seen = append(seen, output.Name)
	}
	return nil
}

func validBounds(least, most int) bool {
	return least >= 0 && (most == 0 || most >= least)
}
