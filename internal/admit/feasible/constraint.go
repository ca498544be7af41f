package feasible

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

func constraintMismatch(d jobs.Demand, node *api.Node) string {
	for _, c := range d.Constraints {
		if !holds(c, node) {
			return "constraint " + c.String()
		}
	}
	return ""
}

func holds(c jobs.Constraint, node *api.Node) bool {
	left, hasLeft, knownLeft := nodeValue(c.Attribute, node)
	right, hasRight, knownRight := nodeValue(c.Value, node)
	if !knownLeft || !knownRight {
		return true
	}
	switch c.Operator {
	case api.ConstraintAttributeIsSet:
		return hasLeft
	case api.ConstraintAttributeIsNotSet:
		return !hasLeft
	case "!=", "not":
		return left != right // Nomad takes what is not set for ""
	}
	test, known := constraintOperators[c.Operator]
	return !known || hasLeft && hasRight && test(left, right)
}

// nodeValue resolves one side of a constraint. Known is false for a variable
// that this version of Usher has not heard of.
func nodeValue(target string, node *api.Node) (value string, set, known bool) {
	name, variable := strings.CutPrefix(target, "${")
	if !variable {
		return target, true, true
	}
	name = strings.TrimSuffix(name, "}")
	if key, ok := strings.CutPrefix(name, "attr."); ok {
		value, set = node.Attributes[key]
		return value, set, true
	}
	if key, ok := strings.CutPrefix(name, "meta."); ok {
		value, set = node.Meta[key]
		return value, set, true
	}
	switch name {
	case "node.unique.id":
		return node.ID, true, true
	case "node.unique.name":
		return node.Name, true, true
	case "node.datacenter":
		return node.Datacenter, true, true
	case "node.class":
		return node.NodeClass, true, true
	case "node.pool":
		return node.NodePool, true, true
	}
	return "", false, false
}

// constraintOperators are those that need both sides to be set.
var constraintOperators = map[string]func(left, right string) bool{
	"=":                          func(l, r string) bool { return l == r },
	"==":                         func(l, r string) bool { return l == r },
	"is":                         func(l, r string) bool { return l == r },
	"<":                          func(l, r string) bool { return compareValues(l, r) < 0 },
	"<=":                         func(l, r string) bool { return compareValues(l, r) <= 0 },
	">":                          func(l, r string) bool { return compareValues(l, r) > 0 },
	">=":                         func(l, r string) bool { return compareValues(l, r) >= 0 },
	api.ConstraintRegex:          regexpHolds,
	api.ConstraintVersion:        versionHolds,
	api.ConstraintSemver:         semverHolds,
	api.ConstraintSetContains:    setContainsAll,
	api.ConstraintSetContainsAll: setContainsAll,
	api.ConstraintSetContainsAny: setContainsAny,
}

// compareValues orders numbers as numbers and anything else as text.
func compareValues(left, right string) int {
	l, errLeft := strconv.ParseFloat(left, 64)
	r, errRight := strconv.ParseFloat(right, 64)
	if errLeft != nil || errRight != nil {
		return strings.Compare(left, right)
	}
	return cmp.Compare(l, r)
}

func regexpHolds(text, pattern string) bool {
	matched, err := regexp.MatchString(pattern, text)
	return matched || err != nil
}

func versionHolds(have, want string) bool {
	constraints, err := version.NewConstraint(want)
	if err != nil {
		return true
	}
	v, err := version.NewVersion(have)
	return err == nil && constraints.Check(v)
}

// semverHolds differs from versionHolds in that a pre-release takes part in
// the order, which the library's constraints cannot express.
func semverHolds(have, want string) bool {
	v, err := version.NewVersion(have)
	return err == nil && (v.Prerelease() != "" || versionHolds(have, want))
}

func setContainsAll(have, want string) bool {
	members := setMembers(have)
	return !slices.ContainsFunc(setMembers(want), func(m string) bool { return !slices.Contains(members, m) })
}

func setContainsAny(have, want string) bool {
	members := setMembers(have)
	return slices.ContainsFunc(setMembers(want), func(m string) bool { return slices.Contains(members, m) })
}

func setMembers(list string) []string {
	members := strings.Split(list, ",")
	for i, m := range members {
		members[i] = strings.TrimSpace(m)
	}
	return members
}
