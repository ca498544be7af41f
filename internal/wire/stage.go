package wire

import (
	"encoding/json"

	"github.com/usherq/usher/stages"
)

// Bearer is the stage that an environment's token speaks for.
type Bearer struct {
	Environment string `json:"environment"`
	Stage       string `json:"stage"`
	Request     string `json:"request,omitempty" doc:"Absent in a warm pool."`
	Round       int    `json:"round"`
}

// NewFlag is the body of POST /environment/flags.
type NewFlag struct {
	To       string          `json:"to" enum:"parents,children"`
	Round    *int            `json:"round,omitempty" doc:"The round that the data is for; by default the current one."`
	Metadata json.RawMessage `json:"metadata,omitempty" doc:"Up to 4 KiB, such as where the data is."`
}

// Advance is the body of POST /environment/round.
type Advance struct {
	From int `json:"from" minimum:"0" doc:"The round that the caller has finished."`
}

// Flag is the data of the events "flag" and, with only its round, "round".
type Flag struct {
	Stage    string          `json:"stage,omitempty"`
	Round    int             `json:"round"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Module is one kind of stage. Its secret is never shown.
type Module struct {
	stages.Description
	BuiltIn bool   `json:"built_in"`
	URL     string `json:"url,omitempty" doc:"Shown to operators."`
	By      string `json:"by,omitempty" doc:"Who registered it; shown to operators."`
}

// Modules is every kind, in order of name.
type Modules struct {
	Total int      `json:"total"`
	Items []Module `json:"items"`
}

// NewModule is the body of POST /modules.
type NewModule struct {
	URL     string `json:"url" example:"https://modules.example.com/database"`
	Secret  string `json:"secret" doc:"What calls to the module are signed with. No two modules may share one."`
	Timeout Scalar `json:"timeout,omitempty" doc:"Bounds each call; 10s by default."`
	Replace bool   `json:"replace,omitempty" doc:"Take the kind over from a module at another URL."`
}
