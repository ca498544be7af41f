// Package auth finds out who is calling and what they may do.
package auth

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"
)

// The roles that a token can carry. A caller with none is a client.
const (
	Operator = "operator"
	Author   = "author"
)

// highestPriority is the top of the range of priorities, and an operator's
// ceiling.
const highestPriority = 100

// Principal is a caller. The zero value is nobody, who may do nothing.
type Principal struct {
	// Subject is the owner of the requests that the caller makes.
	Subject string   `json:"subject"`
	Roles   []string `json:"roles,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	// OwnerPrefix lets a service act for every owner whose name begins with it.
	OwnerPrefix string `json:"owner_prefix,omitempty"`
	// Templates limits an author to the names that match one of these
	// patterns, such as "team-a-*". Empty is no limit.
	Templates []string `json:"templates,omitempty"`
	// MaxPriority is the highest priority that a client may ask for.
	MaxPriority int `json:"max_priority,omitempty"`
	// Guest is set for someone who came in by an invitation.
	Guest *Guest `json:"guest,omitempty"`
	// Seats has each invitation that the caller's browser is a guest of, newest
	// first. The caller owns what those guests own, also when signed in.
	Seats []Guest `json:"seats,omitempty"`
	// Unauthenticated says that authentication is off, so that the caller may
	// name any owner and approve anything.
	Unauthenticated bool `json:"unauthenticated,omitempty"`
}

// Guest is what an invitation allows: one live request of one template.
type Guest struct {
	Invitation string `json:"invitation"`
	// Template is a name, with a revision or tag if the invitation has one.
	Template string `json:"template"`
	// ExpiresAt is the end of the invitation.
	ExpiresAt time.Time `json:"expires_at"`
	Class     string    `json:"class,omitempty"`
	// Owner is who the guest is there.
	Owner string `json:"owner"`
}

var operatorOnly = []string{Operator}

// Anonymous is every caller when authentication is off.
func Anonymous() Principal {
	return Principal{Subject: "anonymous", Roles: operatorOnly, Unauthenticated: true}
}

type principalKey struct{}

// With returns a context that carries the caller.
func With(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// From returns the caller, or nobody if the context carries none.
func From(ctx context.Context) Principal {
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p
}

// Is reports whether the caller has the role. An operator has every role.
func (p Principal) Is(role string) bool {
	return slices.Contains(p.Roles, role) || slices.Contains(p.Roles, Operator)
}

// CanActFor reports whether the caller may make, see and change the owner's
// requests.
func (p Principal) CanActFor(owner string) bool { return p.Is(Operator) || p.owns(owner) }

// CanReveal reports whether the caller may see an owner's sensitive values. Being
// an operator is not enough.
func (p Principal) CanReveal(owner string) bool { return p.Unauthenticated || p.owns(owner) }

func (p Principal) owns(owner string) bool {
	if slices.ContainsFunc(p.Seats, func(seat Guest) bool { return seat.Owner == owner }) {
		return true
	}
	return p.Subject != "" && (owner == p.Subject || p.OwnerPrefix != "" && strings.HasPrefix(owner, p.OwnerPrefix))
}

// CanAuthor reports whether the caller may push, tag and retract the template.
func (p Principal) CanAuthor(template string) bool {
	if p.Is(Operator) {
		return true
	}
	if !p.Is(Author) {
		return false
	}
	return len(p.Templates) == 0 || matchesAny(p.Templates, template)
}

func matchesAny(patterns []string, template string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, template) // a bad pattern matches nothing
		return matched
	})
}

// CanApprove reports whether the caller may decide, for the group, a task of
// the owner's request. Being an operator does not stand in for membership, and
// a service that acts for the owner counts as the owner.
func (p Principal) CanApprove(group, owner string) bool {
	if p.Unauthenticated {
		return true
	}
	return !p.owns(owner) && slices.Contains(p.Groups, group)
}

// PriorityCeiling is the highest priority that the caller may give a request.
func (p Principal) PriorityCeiling() int {
	if p.Is(Operator) {
		return highestPriority
	}
	return p.MaxPriority
}
