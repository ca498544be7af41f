// Package volumeref reads and writes the names of the volumes that Usher makes, and the
// references that stand in for those names in a plan.
package volumeref

import (
	"regexp"
	"strings"
)

// Kind is the kind of stage that gives a volume.
const Kind = "volume"

// The scopes of a volume.
const (
	Owner   = "owner"
	Request = "request"
)

// ShapeMark begins the shape of a request that has volumes, and no other. Such a request waits apart
// from the others of its shape, since it may be tied to another node than they are.
const ShapeMark = "z"

// Prefix begins every name and every reference.
const Prefix = "usher-volume"

// Ref is the volume of a stage, in a plan that stands for every request of a shape.
type Ref struct {
	Scope, Stage string
	// Node is the ID of the node that has it, or is to; empty while any would do.
	Node string
}

// String gives the reference as the source of a job's volume block.
func (r Ref) String() string { return Prefix + ":" + r.Scope + ":" + r.Stage + "@" + r.Node }

// Parse undoes String, and reports false for any other source.
func Parse(source string) (r Ref, ok bool) {
	rest, ok := strings.CutPrefix(source, Prefix+":")
	if !ok {
		return r, false
	}
	r.Scope, rest, _ = strings.Cut(rest, ":")
	r.Stage, r.Node, ok = strings.Cut(rest, "@")
	return r, ok
}

// A name is a family, which says whose volume it is, and a suffix that is never used twice.
var name = regexp.MustCompile(`^(` + Prefix + `-[a-z2-7]{24})(-[a-z2-7]{8})?$`)

// Family returns the part that a volume's name shares with any that is made in its place.
// For a source that is not Usher's it returns the source, and false.
func Family(source string) (string, bool) {
	if match := name.FindStringSubmatch(source); match != nil {
		return match[1], true
	}
	return source, false
}

// PluginAttribute is set on the nodes that have a host volume plugin.
func PluginAttribute(plugin string) string { return "plugins.host_volume." + plugin + ".version" }
