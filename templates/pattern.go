package templates

import (
	"regexp/syntax"
	"strings"
)

// patternFits reports whether a regular expression is cheap enough to run on a
// text of that length. One that does not parse is left for its user to report.
func patternFits(pattern string, length int) bool {
	const longest, mostSteps = 1024, 64 << 20
	if len(pattern) > longest {
		return false
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	return err != nil || patternSize(parsed) <= 16*longest && patternSize(parsed)*length <= mostSteps
}

// patternSize is about the length of the program that a pattern compiles to.
func patternSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return size * max(re.Min, re.Max, 1)
}

// anchored makes a pattern match the whole of a text, unless its author has
// said where it is to match.
func anchored(pattern string) string {
	if strings.HasPrefix(pattern, "^") || endsInAnchor(pattern) {
		return pattern
	}
	return "^(?:" + pattern + ")$"
}

// endsInAnchor is false for an escaped dollar sign, without which the pattern ends in a stray backslash.
func endsInAnchor(pattern string) bool {
	rest, found := strings.CutSuffix(pattern, "$")
	if !found {
		return false
	}
	_, err := syntax.Parse(rest, syntax.Perl)
	return err == nil
}

// sampleMatch returns a text that is likely to match, in which the first
// repeats that allow it run extra times in all.
func sampleMatch(pattern string, extra int) string {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return ""
	}
	var text strings.Builder
	writeMatch(&text, parsed, &extra)
	return text.String()
}

func writeMatch(text *strings.Builder, re *syntax.Regexp, extra *int) {
	switch re.Op {
	case syntax.OpLiteral:
		text.WriteString(string(re.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		text.WriteByte('a')
	case syntax.OpCharClass:
		text.WriteRune(sampleRune(re.Rune))
	case syntax.OpAlternate, syntax.OpCapture:
		writeMatch(text, re.Sub[0], extra)
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			writeMatch(text, sub, extra)
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		least, more := re.Min, *extra
		if re.Op == syntax.OpPlus {
			least = 1
		}
		if re.Op == syntax.OpRepeat && re.Max >= 0 {
			more = min(more, re.Max-re.Min)
		}
		*extra -= more
		for range least + more {
			writeMatch(text, re.Sub[0], extra)
		}
	default:
	}
}

// sampleRune picks from a class, given as pairs of bounds.
func sampleRune(bounds []rune) rune {
	for _, preferred := range "a1A" {
		for i := 0; i+1 < len(bounds); i += 2 {
			if bounds[i] <= preferred && preferred <= bounds[i+1] {
				return preferred
			}
		}
	}
	if len(bounds) == 0 {
		return 'a'
	}
	return bounds[0]
}
