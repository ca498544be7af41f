package query

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestNotBindsTighterThanAndThanOr(t *testing.T) {
	got, err := Parse("a or not b and(c=1 valid 1h fresh 2s or d)")
	if err != nil {
		t.Fatal(err)
	}
	c := Term{Path: "c", Range: &Range{Min: 1, Max: 1}, Fresh: 2 * time.Second, Valid: time.Hour}
	want := Or{Term{Path: "a"}, And{Not{Term{Path: "b"}}, Or{c, Term{Path: "d"}}}}
	if diff := cmp.Diff(Expr(want), got); diff != "" {
		t.Error(diff)
	}
}

func TestAMalformedQuerySaysWhatWasExpected(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "expected a path such as address/se at the start, found nothing",
		"a b":                             `expected "and", "or" or the end after "a", found "b"`,
		"a and":                           `expected a path such as address/se after "and"`,
		"(a":                              `expected ")"`,
		"address/":                        "a segment is empty",
		"a >= tall":                       `expected a number after ">=", found "tall"`,
		"a > NaN":                         "expected a number",
		"a in 1":                          "a range such as",
		"a in [2, 1]":                     "backwards",
		"a in box(56, 13, 55, 14)":        "upside down",
		"a within 5 of (55, 13)":          "a distance such as",
		"a within 5km of (113, 55)":       "not a latitude",
		"a fresh 0s":                      "a duration such as",
		strings.Repeat("a or ", 32) + "a": "33 terms",
		strings.Repeat("(", 5000):         "5000 bytes",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestEscapedTextIsOneSegmentAndNeverSyntax(t *testing.T) {
	for _, text := range []string{"se or gpu", "a/b", "x) or (y", ">= 1", "50%", "skåne", "a+b", "\xff\x00\n", "\u00a0", "\ufffd"} {
		got, err := Parse(Join("site", text))
		term, ok := got.(Term)
		if err != nil || !ok || strings.Count(term.Path, "/") != 1 || Unescape(term.Path) != "site/"+text {
			t.Errorf("%q became %#v, %v", text, got, err)
		}
	}
}
