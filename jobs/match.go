package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"
)

// Constraint is a job's condition on the node that runs it.
type Constraint struct {
	Attribute string `json:"attribute"`
	Operator  string `json:"operator"`
	Value     string `json:"value,omitempty"`
}

// String gives the constraint as Nomad prints it.
func (c Constraint) String() string {
	return strings.TrimSpace(c.Attribute + " " + c.Operator + " " + c.Value)
}

// Mismatch says why the group may not run on the node however empty it is, or
// returns "" if it may. Nomad stays the judge, so whatever cannot be decided
// here counts as a match. The words do not name the node, so that equal
// answers can be counted.
func (d Demand) Mismatch(node *api.Node) string {
	for _, check := range []func(*api.Node) string{
		d.placeMismatch, d.driverMismatch, d.constraintMismatch, d.volumeMismatch, d.deviceMismatch, closedNode,
	} {
		if why := check(node); why != "" {
			return why
		}
	}
	return ""
}

func closedNode(node *api.Node) string {
	switch {
	case node.Status != api.NodeStatusReady:
		return "node is " + cmp.Or(node.Status, "not ready")
	case node.Drain || node.DrainStrategy != nil:
		return "node is draining"
	case node.SchedulingEligibility == api.NodeSchedulingIneligible:
		return "node is ineligible"
	}
	return ""
}

func (d Demand) placeMismatch(node *api.Node) string {
	inDatacenter := func(pattern string) bool { return wildcardMatch(pattern, node.Datacenter) }
	if len(d.Datacenters) > 0 && !slices.ContainsFunc(d.Datacenters, inDatacenter) {
		return "not in datacenter " + strings.Join(d.Datacenters, " or ")
	}
	// A job that names no pool gets its namespace's default, which is nearly
	// always the pool "default".
	pool := cmp.Or(d.NodePool, api.NodePoolDefault)
	if pool != api.NodePoolAll && pool != cmp.Or(node.NodePool, api.NodePoolDefault) {
		return "not in node pool " + pool
	}
	return ""
}

// wildcardMatch matches text against a pattern in which * stands for anything.
func wildcardMatch(pattern, text string) bool {
	head, tail, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, head)
	for ok && strings.Contains(tail, "*") {
		head, tail, _ = strings.Cut(tail, "*")
		_, text, ok = strings.Cut(text, head)
	}
	return ok && strings.HasSuffix(text, tail)
}

func (d Demand) driverMismatch(node *api.Node) string {
	for _, name := range d.Drivers {
		info := node.Drivers[name]
		enabled, _ := strconv.ParseBool(node.Attributes["driver."+name])
		switch {
		case info == nil && enabled:
		case info == nil || !info.Detected:
			return fmt.Sprintf("missing driver %q", name)
		case !info.Healthy:
			return fmt.Sprintf("driver %q is unhealthy", name)
		}
	}
	return ""
}

func (d Demand) volumeMismatch(node *api.Node) string {
	for _, source := range slices.Sorted(maps.Keys(d.HostVolumes)) {
		volume := node.HostVolumes[source]
		if volume == nil {
			return fmt.Sprintf("missing host volume %q", source)
		}
		if volume.ReadOnly && d.HostVolumes[source] {
			return fmt.Sprintf("host volume %q is read-only", source)
		}
	}
	return ""
}

func (d Demand) deviceMismatch(node *api.Node) string {
	var devices []*api.NodeDeviceResource
	if node.NodeResources != nil {
		devices = node.NodeResources.Devices
	}
	for _, name := range slices.Sorted(maps.Keys(d.Devices)) {
		answers := func(have *api.NodeDeviceResource) bool {
			return DeviceAnswers(have.Vendor+"/"+have.Type+"/"+have.Name, name)
		}
		if !slices.ContainsFunc(devices, answers) {
			return fmt.Sprintf("missing device %q", name)
		}
	}
	return ""
}

// DeviceAnswers reports whether a node's device, given as vendor/type/model,
// is one that a job can ask for by the name.
func DeviceAnswers(device, name string) bool {
	vendor, rest, _ := strings.Cut(device, "/")
	kind, _, _ := strings.Cut(rest, "/")
	return name == device || name == kind || name == vendor+"/"+kind
}

func (d Demand) constraintMismatch(node *api.Node) string {
	for _, c := range d.Constraints {
		if !c.holds(node) {
			return "constraint " + c.String()
		}
	}
	return ""
}

func (c Constraint) holds(node *api.Node) bool {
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
