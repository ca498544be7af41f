package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/usherq/usher/internal/wire"
)

var (
	rangePattern = regexp.MustCompile(`^(-?\d{1,15})\.\.(-?\d{1,15})(?::([1-9]\d{0,14}))?$`)
	// nearRangePattern is what was surely meant as a range, and not as text.
	nearRangePattern = regexp.MustCompile(`^(-?\d[\d.]* *\.\.[-\d.: ]*|\.\. *-?\d+)$`)
	paddedPattern    = regexp.MustCompile(`^0\d`)
)

// parseProduct gives the values of each input that an --each names.
func parseProduct(pairs []string) (map[string]any, error) {
	texts, err := parsePairs("--each", pairs)
	product := map[string]any{}
	for name, text := range texts {
		if product[name], err = parseValues(text); err != nil {
			return nil, fmt.Errorf("--each %s: %w", name, err)
		}
	}
	return product, err
}

// parseValues reads a JSON list, or values and ranges with commas between. A value is
// sent as text, which the server reads as the input's type.
func parseValues(text string) (any, error) {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "[") {
		var list []json.RawMessage
		if err := json.Unmarshal([]byte(text), &list); err != nil {
			return nil, fmt.Errorf(`it starts with [ but is not a JSON list such as ["a,b", "c"]: %w`, err)
		}
		return list, nil
	}
	var values []any
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		ends := rangePattern.FindStringSubmatch(item)
		switch {
		case item == "":
			return nil, errors.New(`a value is empty; write 1..200, or a,b,c, or a JSON list such as ["", "a"]`)
		case ends == nil && nearRangePattern.MatchString(item):
			return nil, fmt.Errorf("%q is not a range of whole numbers, such as 1..200 or 0..100:5; list other values with commas between", item)
		case ends == nil:
			values = append(values, item)
			continue
		}
		from, _ := strconv.Atoi(ends[1]) // the pattern has checked all three
		to, _ := strconv.Atoi(ends[2])
		step, _ := strconv.Atoi(cmp.Or(ends[3], "1"))
		count := len(values) + (to-from)/step + 1
		padded := paddedPattern.MatchString(ends[1])
		switch {
		case to < from:
			return nil, fmt.Errorf("%s is empty; write %s..%s", item, ends[2], ends[1])
		case count > wire.MaxMembers:
			return nil, fmt.Errorf("that is %d values, and an array has at most %d members", count, wire.MaxMembers)
		case item == text && !padded:
			return map[string]int{"from": from, "to": to, "step": step}, nil
		}
		for n := from; n <= to; n += step {
			if padded {
				values = append(values, fmt.Sprintf("%0*d", len(ends[1]), n))
			} else {
				values = append(values, n)
			}
		}
	}
	return values, nil
}
