package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
)

// inputFlags gives a template's inputs.
type inputFlags struct {
	pairs         []string
	file, payload string
}

func (f *inputFlags) addTo(command *cobra.Command) {
	command.Flags().StringArrayVarP(&f.pairs, "input", "i", nil, "an input, as `name=value`, with JSON for a list or a map; may be repeated")
	command.Flags().StringVar(&f.file, "input-file", "", "a JSON `file` of inputs, or - for standard input; it keeps secrets out of the shell's history")
	command.Flags().StringVar(&f.payload, "payload", "", "a text `file`, or - for standard input, to give as the input payload of a parameterized job")
}

// inputs sends each -i as text, which the server reads as the input's type.
func (f *inputFlags) inputs(stdin io.Reader) (map[string]json.RawMessage, error) {
	inputs := map[string]json.RawMessage{}
	if f.file != "" {
		text, err := readFileOrStdin(f.file, stdin)
		if err != nil {
			return nil, fmt.Errorf("--input-file: %w", err)
		}
		if inputs, err = wire.ParseObject(text); err != nil {
			return nil, fmt.Errorf("--input-file %s: %w", f.file, err)
		}
	}
	given := f.pairs
	if f.payload != "" {
		text, err := readFileOrStdin(f.payload, stdin)
		if err != nil {
			return nil, fmt.Errorf("--payload: %w", err)
		}
		if !utf8.Valid(text) {
			return nil, fmt.Errorf("--payload %s is not UTF-8 text; save it as UTF-8, or send it as base64", f.payload)
		}
		given = append([]string{"payload=" + string(text)}, given...)
	}
	pairs, err := parsePairs("--input", given)
	for name, value := range pairs {
		inputs[name], _ = json.Marshal(value) // any string encodes
	}
	return inputs, err
}

func readFileOrStdin(name string, stdin io.Reader) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(stdin)
	}
	return os.ReadFile(name)
}

func parsePairs(flag string, pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		_, repeated := values[name]
		switch {
		case !found || name == "":
			return nil, fmt.Errorf("%s takes name=value, not %q", flag, pair)
		case repeated:
			return nil, fmt.Errorf("%s %s is given twice", flag, name)
		case !utf8.ValidString(value):
			return nil, fmt.Errorf("%s %s is not valid UTF-8", flag, name)
		}
		values[name] = value
	}
	return values, nil
}
