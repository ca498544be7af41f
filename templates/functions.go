package templates

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions is what expressions may call. None reads a clock, a file or a
// random source, so a stage's config changes only when its values do. A meter
// charges for a result once it exists; a function whose result can be far larger
// than its arguments has a guard that refuses beforehand.
var functions = sync.OnceValue(func() map[string]function.Function {
	all := map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc,
		"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "range": stdlib.RangeFunc,

		"chomp": stdlib.ChompFunc, "lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc, "title": stdlib.TitleFunc,
		"substr": stdlib.SubstrFunc, "trimspace": stdlib.TrimSpaceFunc,
		"trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"startswith": textTest(strings.HasPrefix), "endswith": textTest(strings.HasSuffix), "strcontains": textTest(strings.Contains),

		"coalesce": stdlib.CoalesceFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc,
		"contains": stdlib.ContainsFunc, "distinct": distinctFunc(), "element": stdlib.ElementFunc,
		"flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "length": lengthFunc(), "lookup": stdlib.LookupFunc,
		"merge": stdlib.MergeFunc, "reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc,
		"sort": stdlib.SortFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,

		"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
		"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),

		"jsonencode": stdlib.JSONEncodeFunc, "jsondecode": jsonDecodeFunc(),
		"base64encode": textFunc(func(s string) (string, error) { return base64.StdEncoding.EncodeToString([]byte(s)), nil }),
		"base64decode": textFunc(decodeBase64),
		"urlencode":    textFunc(func(s string) (string, error) { return url.QueryEscape(s), nil }),
		"sha256":       textFunc(func(s string) (string, error) { return digest([]byte(s)), nil }),

		"format": stdlib.FormatFunc, "join": stdlib.JoinFunc, "split": stdlib.SplitFunc, "replace": stdlib.ReplaceFunc,
		"regex": stdlib.RegexFunc, "regex_replace": stdlib.RegexReplaceFunc,
	}
	guards := map[string]func([]cty.Value) bool{
		"format": formatFits, "join": joinFits, "split": splitFits, "replace": replaceFits,
		"regex": regexFits, "regex_replace": regexReplaceFits,
	}
	for name, inner := range all {
		all[name] = guarded(inner, guards[name])
	}
	all["try"], all["can"], all["sensitive"] = tryfunc.TryFunc, tryfunc.CanFunc, sensitiveFunc()
	return all
})

// guarded calls inner only with known arguments that fit. The result is
// sensitive if any part of an argument is.
func guarded(inner function.Function, fits func([]cty.Value) bool) function.Function {
	spec := &function.Spec{Params: inner.Params(), VarParam: inner.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType)}
	spec.Impl = func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		bare, marks := cty.TupleVal(args).UnmarkDeep()
		m := meter{left: maxWork}
		if m.weigh(bare, 0); m.err != nil {
			return cty.NilVal, m.err
		}
		if fits != nil && !bare.IsWhollyKnown() {
			return cty.DynamicVal.WithMarks(marks), nil
		}
		if fits != nil && !fits(bare.AsValueSlice()) {
			return cty.NilVal, errTooMuch
		}
		result, err := inner.Call(args)
		if errors.As(err, new(function.PanicError)) {
			err = errors.New("it cannot take these arguments")
		}
		if err != nil {
			return cty.NilVal, err
		}
		if !result.ContainsMarked() {
			result = result.WithMarks(marks)
		}
		return result, nil
	}
	return function.New(spec)
}

const maxText = 4 * MaxSize

var hugeWidth = regexp.MustCompile(`%[^a-zA-Z%]*[0-9]{4}`)

func formatFits(args []cty.Value) bool {
	format, longest := args[0].AsString(), 1000
	for _, arg := range args[1:] {
		if outOfRange(arg) && strings.Count(format, "%") != strings.Count(format, "%s") {
			return false
		}
		longest = max(longest, len(encodeJSON(plain(arg))))
	}
	return !hugeWidth.MatchString(format) && strings.Count(format, "%")*longest <= 4*maxText
}

func joinFits(args []cty.Value) bool {
	count := 0
	for _, list := range args[1:] {
		count += list.LengthInt()
	}
	return count*len(args[0].AsString()) <= maxText
}

func splitFits(args []cty.Value) bool {
	return strings.Count(args[1].AsString(), args[0].AsString()) <= 4*maxInputValues
}

func replaceFits(args []cty.Value) bool {
	return strings.Count(args[0].AsString(), args[1].AsString())*len(args[2].AsString()) <= maxText
}

// regexFits takes a pattern and a text. Matching costs their product.
func regexFits(args []cty.Value) bool {
	return patternFits(args[0].AsString(), len(args[1].AsString()))
}

// regexReplaceFits allows for a match at every byte, each of which may scan
// the rest of the text and be replaced.
func regexReplaceFits(args []cty.Value) bool {
	text := len(args[0].AsString()) + 1
	return patternFits(args[1].AsString(), text*text/16) && text*len(args[2].AsString()) <= maxText
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func decodeBase64(text string) (string, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || !utf8.Valid(data) {
		return "", errors.New("the argument is not UTF-8 text in base64")
	}
	return string(data), nil
}

func textFunc(change func(string) (string, error)) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "text", Type: cty.String}},
		Type:   function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			text, err := change(args[0].AsString())
			return cty.StringVal(text), err
		},
	})
}

func textTest(test func(text, part string) bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "text", Type: cty.String}, {Name: "part", Type: cty.String}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
		},
	})
}

// lengthFunc counts characters and an object's fields too, as Terraform's does.
func lengthFunc() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType}},
		Type:   function.StaticReturnType(cty.Number),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			switch {
			case args[0].Type() == cty.String:
				return stdlib.Strlen(args[0])
			case args[0].CanIterateElements():
				return cty.NumberIntVal(int64(args[0].LengthInt())), nil
			}
			return cty.NilVal, fmt.Errorf("a %s has no length", args[0].Type().FriendlyName())
		},
	})
}

// distinctFunc takes linear time, where cty's takes quadratic.
func distinctFunc() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "list", Type: cty.List(cty.DynamicPseudoType)}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !args[0].IsWhollyKnown() {
				return cty.DynamicVal, nil
			}
			seen := map[string]bool{}
			return cty.TupleVal(slices.DeleteFunc(args[0].AsValueSlice(), func(element cty.Value) bool {
				key := string(encodeJSON(plain(element)))
				repeated := seen[key]
				seen[key] = true
				return repeated
			})), nil
		},
	})
}

func jsonDecodeFunc() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "text", Type: cty.String}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return parseJSON([]byte(args[0].AsString()))
		},
	})
}

func sensitiveFunc() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType, AllowNull: true}},
		Type:   func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return args[0].Mark(sensitiveMark{}), nil },
	})
}
