package api

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
	"github.com/usherq/usher/internal/wire"
)

// A key's value and the members of its set are entries at these paths.
const (
	valuePath  = "value"
	memberPath = "member"
)

// EntryList is some of one key's entries.
type EntryList wire.List[registry.Entry]

// Lifetime is how long what a call writes is kept.
type Lifetime struct {
	TTL wire.Scalar `json:"ttl,omitempty" doc:"The time to live, such as 30s; by default it stays until it is removed"`
}

type listEntriesInput struct {
	RegistryKey
	Path string `query:"path" doc:"Only the entries at or below this"`
}

func (s *Server) listEntries(ctx context.Context, in *listEntriesInput) (*reply[EntryList], error) {
	entries, err := s.readEntries(ctx, in.RegistryKey, in.Path)
	return &reply[EntryList]{EntryList{append([]registry.Entry{}, entries...)}}, err
}

type setEntryInput struct {
	RegistryKey
	Body struct {
		Path  string          `json:"path" example:"address/se/skane/lund"`
		Value json.RawMessage `json:"value,omitempty" doc:"Any JSON. Ranges find a number, and areas an object with lat and lon"`
		Lifetime
	}
}

func (s *Server) setEntry(ctx context.Context, in *setEntryInput) (*reply[registry.Entry], error) {
	entries, err := s.writeEntries(ctx, in.RegistryKey, in.Body.Lifetime, registry.Fact{Path: in.Body.Path, Value: in.Body.Value})
	if err != nil {
		return nil, err
	}
	return &reply[registry.Entry]{entries[0]}, nil
}

type removeEntriesInput struct {
	RegistryKey
	Path string `query:"path" required:"true"`
}

func (s *Server) removeEntries(ctx context.Context, in *removeEntriesInput) (*reply[wire.Removal], error) {
	subject, err := s.subjectToWrite(ctx, in.RegistryKey)
	if err != nil {
		return nil, err
	}
	removed, err := s.Registry.Remove(ctx, subject, in.Path)
	return &reply[wire.Removal]{wire.Removal{Removed: removed}}, err
}

func (s *Server) getValue(ctx context.Context, in *RegistryKey) (*reply[registry.Entry], error) {
	entries, err := s.readEntries(ctx, *in, valuePath)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(e registry.Entry) bool { return e.Path == valuePath })
	if i < 0 {
		return nil, problem(http.StatusNotFound, "key %q has no value", in.Key)
	}
	return &reply[registry.Entry]{entries[i]}, nil
}

type putValueInput struct {
	RegistryKey
	Body struct {
		Value json.RawMessage `json:"value" doc:"Any JSON"`
		Lifetime
	}
}

func (s *Server) putValue(ctx context.Context, in *putValueInput) (*reply[registry.Entry], error) {
	entries, err := s.writeEntries(ctx, in.RegistryKey, in.Body.Lifetime, registry.Fact{Path: valuePath, Value: in.Body.Value})
	if err != nil {
		return nil, err
	}
	return &reply[registry.Entry]{entries[0]}, nil
}

func (s *Server) deleteValue(ctx context.Context, in *RegistryKey) (*reply[wire.Removal], error) {
	return s.removeEntries(ctx, &removeEntriesInput{RegistryKey: *in, Path: valuePath})
}

func (s *Server) listMembers(ctx context.Context, in *RegistryKey) (*reply[wire.MemberList], error) {
	entries, err := s.readEntries(ctx, *in, memberPath)
	members := []string{}
	for _, entry := range entries {
		if entry.Path != memberPath {
			members = append(members, query.Unescape(entry.Path[len(memberPath)+1:]))
		}
	}
	slices.Sort(members)
	return &reply[wire.MemberList]{wire.MemberList{Items: members}}, err
}

type addMembersInput struct {
	RegistryKey
	Body struct {
		Members []string `json:"members" minItems:"1" maxItems:"1000" nullable:"false"`
		Lifetime
	}
}

func (s *Server) addMembers(ctx context.Context, in *addMembersInput) (*reply[EntryList], error) {
	facts := make([]registry.Fact, len(in.Body.Members))
	for i, member := range in.Body.Members {
		facts[i].Path = query.Join(memberPath, member)
	}
	entries, err := s.writeEntries(ctx, in.RegistryKey, in.Body.Lifetime, facts...)
	return &reply[EntryList]{EntryList{entries}}, err
}

type removeMemberInput struct {
	RegistryKey
	Member string `query:"member" required:"true"`
}

func (s *Server) removeMember(ctx context.Context, in *removeMemberInput) (*reply[wire.Removal], error) {
	return s.removeEntries(ctx, &removeEntriesInput{RegistryKey: in.RegistryKey, Path: query.Join(memberPath, in.Member)})
}

func (s *Server) readEntries(ctx context.Context, key RegistryKey, prefix string) ([]registry.Entry, error) {
	subject, err := s.subjectToRead(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.Registry.Entries(ctx, subject, prefix)
}

func (s *Server) writeEntries(ctx context.Context, key RegistryKey, lifetime Lifetime, facts ...registry.Fact) ([]registry.Entry, error) {
	subject, err := s.subjectToWrite(ctx, key)
	if err != nil {
		return nil, err
	}
	var ttl time.Duration
	if lifetime.TTL != "" {
		if ttl, err = parsePositive("ttl", lifetime.TTL); err != nil {
			return nil, err
		}
	}
	for i := range facts {
		if err := checkOwnerPath(subject, facts[i].Path); err != nil {
			return nil, err
		}
		facts[i].TTL = ttl
	}
	return s.Registry.Set(ctx, subject, facts...)
}
