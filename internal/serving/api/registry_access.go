package api

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
)

var nodeID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// RegistryKey is the parameters that name a key. It is exported because huma
// skips an embedded struct that is not.
type RegistryKey struct {
	Key   string `path:"key"`
	Owner string `query:"owner" doc:"Whose key it is. By default an operator's keys are shared and a client's are its own"`
}

func registryView(ctx context.Context, owner string) (registry.View, error) {
	caller := auth.From(ctx)
	if owner != "" && !caller.CanActFor(owner) {
		return registry.View{}, problem(http.StatusForbidden, "the registry entries of %q are not yours; leave out the owner", owner)
	}
	return registry.View{Owner: cmp.Or(owner, caller.Subject), All: owner == "" && caller.Is(auth.Operator)}, nil
}

// subjectToRead decides whose key the caller means: a client's own comes before
// a shared one of the same name.
func (s *Server) subjectToRead(ctx context.Context, key RegistryKey) (registry.Subject, error) {
	view, err := registryView(ctx, key.Owner)
	shared, own := registry.Subject{Key: key.Key}, registry.Subject{Key: key.Key, Owner: view.Owner}
	switch {
	case err != nil || key.Owner != "":
		return own, err
	case keepsShared(auth.From(ctx), key.Key):
		return shared, nil
	}
	if owned, err := s.Registry.Has(ctx, own); err != nil || owned {
		return own, err
	}
	// A node counts even before the registry has heard of it.
	if taken, err := s.Registry.Has(ctx, shared); err != nil || taken || nodeID.MatchString(key.Key) {
		return shared, err
	}
	return own, nil
}

func (s *Server) subjectToWrite(ctx context.Context, key RegistryKey) (registry.Subject, error) {
	subject, err := s.subjectToRead(ctx, key)
	if err == nil && subject.Owner == "" && !keepsShared(auth.From(ctx), key.Key) {
		err = problem(http.StatusForbidden, "%q is a node or a shared key; writing it takes the role operator or the group %q",
			key.Key, agentGroup(key.Key))
	}
	return subject, err
}

// keepsShared reports whether the caller may write the shared key.
func keepsShared(caller auth.Principal, key string) bool {
	return caller.Is(auth.Operator) || slices.Contains(caller.Groups, agentGroup(key))
}

// agentGroup lets a node's agent write that node, and no other, without being an operator.
func agentGroup(key string) string { return "node:" + key }

// checkOwnerPath keeps an owner from passing a key off as another's.
func checkOwnerPath(subject registry.Subject, text string) error {
	path, _ := query.Path(text) // the store words the refusal of a malformed one
	own := query.Join("owner", subject.Owner)
	if subject.Owner != "" && query.Under(path, "owner") && !query.Under(path, own) {
		return problem(http.StatusForbidden, "a key of %q can be listed under %s only", subject.Owner, own)
	}
	return nil
}
