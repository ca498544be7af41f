package wire

// Scalar is a JSON string or number, as its text. Shell scripts and forms send
// "70" for 70, and the handler, which knows the field's name, does the parsing.
type Scalar string

// UnmarshalJSON keeps a number as it was written.
func (s *Scalar) UnmarshalJSON(text []byte) error {
	switch {
	case text[0] == '"':
		*s = Scalar(unquote(text))
	case string(text) != "null":
		*s = Scalar(text)
	}
	return nil
}
