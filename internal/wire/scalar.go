package wire

import (
	"encoding/json"
	"math"
	"strconv"
)

// Scalar is a JSON string or number, as its text. Shell scripts and forms send
// "70" for 70, and the handler, which knows the field's name, does the parsing.
type Scalar string

// UnmarshalJSON keeps a number as it was written, unless it is whole.
func (s *Scalar) UnmarshalJSON(text []byte) error {
	switch {
	case text[0] == '"':
		*s = Scalar(unquote(text))
	case string(text) != "null":
		*s = Scalar(Whole(text))
	}
	return nil
}

// Whole writes a JSON number such as 50.0 or 5e1 as 50, since some languages have only
// floats. It returns any other text as it is, and a number too large for a float to be exact.
func Whole(text []byte) []byte {
	number, err := strconv.ParseFloat(string(text), 64)
	if err != nil || number != math.Trunc(number) || math.Abs(number) >= 1<<53 || !json.Valid(text) {
		return text
	}
	return strconv.AppendInt(nil, int64(number), 10)
}
