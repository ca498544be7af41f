package templates

import (
	"regexp"
	"strconv"
	"strings"
)

// Latest is the built-in tag that follows each push.
const Latest = "latest"

const maxNameLength = 128

var (
	namePattern     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)
	tagPattern      = regexp.MustCompile(`^[A-Za-z_.-][A-Za-z0-9_.-]{0,127}$`)
	revisionPattern = regexp.MustCompile(`^[1-9][0-9]{0,8}$`)
)

// Ref names a revision of a template, by number or by tag.
type Ref struct {
	Name string
	// Exactly one of Revision and Tag is set.
	Revision int
	Tag      string
}

// ParseRef reads "name", "name:7" or "name:stable". The error is ErrInvalid.
func ParseRef(text string) (Ref, error) {
	name, version, versioned := strings.Cut(text, ":")
	if err := checkName(name); err != nil {
		return Ref{}, err
	}
	switch {
	case !versioned:
		return Ref{Name: name, Tag: Latest}, nil
	case revisionPattern.MatchString(version):
		number, err := strconv.Atoi(version)
		return Ref{Name: name, Revision: number}, err
	case tagPattern.MatchString(version):
		return Ref{Name: name, Tag: version}, nil
	}
	return Ref{}, refuse(ErrInvalid, "%q is neither a revision nor a tag of %q; write %[2]s, %[2]s:7 or %[2]s:stable", clip(version), name)
}

// String gives the form that ParseRef reads.
func (r Ref) String() string { return r.Name + ":" + r.version() }

func (r Ref) version() string {
	if r.Tag != "" {
		return r.Tag
	}
	return strconv.Itoa(r.Revision)
}

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return refuse(ErrInvalid, "%q is not a template name: use up to %d ASCII letters, digits, '_', '.' and '-', starting with a letter or digit", clip(name), maxNameLength)
	}
	return nil
}

func checkTag(tag string) error {
	switch {
	case tag == Latest:
		return refuse(ErrInvalid, "the tag %q is built in and follows each push; to go back to an earlier revision, use rollback", Latest)
	case !tagPattern.MatchString(tag):
		return refuse(ErrInvalid, "%q is not a tag: use up to 128 ASCII letters, digits, '_', '.' and '-', not starting with a digit", clip(tag))
	}
	return nil
}
