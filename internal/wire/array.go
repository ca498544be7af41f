package wire

import (
	"encoding/json"
)

// MaxMembers is the size of the largest array.
const MaxMembers = 100_000

// Each is the members of an array as they were sent: a list of inputs, or each input's values.
type Each json.RawMessage

// MarshalJSON returns the text as it is.
func (e Each) MarshalJSON() ([]byte, error) { return json.RawMessage(e).MarshalJSON() }

// UnmarshalJSON keeps the text.
func (e *Each) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	return (*json.RawMessage)(e).UnmarshalJSON(text)
}

// After is a request that must end before another starts. Its ID or name alone may stand for it.
type After struct {
	Request string `json:"request" minLength:"1" maxLength:"200" doc:"Its ID, or its name among the owner's."`
	On      string `json:"on,omitempty" doc:"How it must end: completed, which is the default, failed, or ended for any way."`
}

// UnmarshalJSON takes either form.
func (a *After) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &a.Request)
	}
	type fields After
	return json.Unmarshal(text, (*fields)(a))
}
