package stages

import "encoding/json"

// Description is what templates are checked against, and what the console
// builds its forms from.
type Description struct {
	// Kind is the first label of a stage block: stage "KIND" "name".
	Kind    string `json:"kind"`
	Summary string `json:"summary"`
	// Schema is the JSON Schema of the stage's config.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Form gives the config's fields in the order in which a form shows them.
	Form []Hint `json:"form,omitempty"`
	// Takes lists, in order, the fields that must be connected to other
	// stages. Any other field may refer to any output.
	Takes []Input  `json:"takes,omitempty"`
	Gives []Output `json:"gives,omitempty"`
	// Personal says that the kind must know who asked, so a warm pool leaves
	// its stages until a request takes the environment.
	Personal bool `json:"personal,omitempty"`
	// Follows says that the kind directs traffic. Its stages are applied again
	// whenever the instances that serve a parent change, during that parent's
	// update or repair too. A service's "instances", where present, then lists
	// exactly those, and may be empty.
	Follows bool `json:"follows,omitempty"`
	// Sleeps says that the kind's stages are told EventAsleep as their environment
	// goes to sleep, and are applied again when it wakes, before their children start.
	// A result with no outputs leaves them as they were. If the output "id"
	// differs, finished batches below the stage run again.
	// A kind that Follows is treated so too.
	Sleeps bool `json:"sleeps,omitempty"`
}

// Hint tells a form how to show one config field.
type Hint struct {
	Field string `json:"field"`
	Label string `json:"label,omitempty"`
	Help  string `json:"help,omitempty"`
	// Widget is "text", "textarea", "password" or "file". By default it
	// follows from the schema.
	Widget string `json:"widget,omitempty"`
}

// Input is a config field that takes connections.
type Input struct {
	Field string `json:"field"`
	// Types lists the types of output that the field accepts.
	Types []string `json:"types"`
	// Min and Max bound the number of connections. A Max of zero is no bound.
	Min int `json:"min,omitempty"`
	Max int `json:"max,omitempty"`
}

// Output is a value that a stage gives.
type Output struct {
	// Name is the key in Result.Outputs.
	Name string `json:"name"`
	// Type is any word that kinds agree on, such as "service" or "url".
	Type string `json:"type"`
	// Keyed says that the output is an object, each of whose values has Type.
	Keyed bool `json:"keyed,omitempty"`
	// Sensitive masks the output, and all that is derived from it.
	Sensitive bool `json:"sensitive,omitempty"`
	// Min and Max bound the number of stages that connect to the output. A Max
	// of zero is no bound.
	Min int `json:"min,omitempty"`
	Max int `json:"max,omitempty"`
}
