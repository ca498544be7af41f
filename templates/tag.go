package templates

import (
	"context"
	_ "embed"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
)

var (
	//go:embed lua/tag.lua
	tagLua    string
	tagScript = redis.NewScript(recordLua + tagLua)
	//go:embed lua/retract.lua
	retractLua    string
	retractScript = redis.NewScript(recordLua + retractLua)
)

// TagOptions goes into the log with a tag's move.
type TagOptions struct {
	Author, Message string
}

// Tag points a tag at the revision that ref names.
func (s *Store) Tag(ctx context.Context, ref, tag string, options TagOptions) (Entry, error) {
	if err := checkTag(tag); err != nil {
		return Entry{}, err
	}
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return Entry{}, err
	}
	pin := found[0].pin
	entry := Entry{Action: ActionTag, Tag: tag, Author: options.Author, Message: options.Message}
	status, reply, err := s.write(ctx, tagScript, pin.Name, entry, tag, pin.Revision)
	if err != nil {
		return Entry{}, err
	}
	if status == "unusable" {
		return Entry{}, refuse(ErrRetracted, "%s is retracted, so it cannot be tagged", pin)
	}
	return decodeEntry(reply)
}

// Untag removes a tag. One that another template imports is ErrInvalid.
func (s *Store) Untag(ctx context.Context, name, tag string, options TagOptions) (Entry, error) {
	if err := checkTag(tag); err != nil {
		return Entry{}, err
	}
	ref := Ref{Name: name, Tag: tag}
	importers, err := s.Importers(ctx, name)
	if err != nil {
		return Entry{}, err
	}
	for _, importer := range importers {
		if importer.Import == ref.String() {
			return Entry{}, refuse(ErrInvalid, "%s:%d imports %s; change that first", importer.Name, importer.Revision, ref)
		}
	}
	entry := Entry{Action: ActionUntag, Tag: tag, Author: options.Author, Message: options.Message}
	status, reply, err := s.write(ctx, tagScript, name, entry, tag, 0, backstage.SeenTagOf(ctx))
	if err != nil {
		return Entry{}, err
	}
	if status == "missing" {
		return Entry{}, s.notFound(ctx, ref)
	}
	if status == "moved" {
		return Entry{}, refuse(ErrConflict, "%s has moved to revision %s, so it was not removed", ref, reply)
	}
	return decodeEntry(reply)
}

// RetractOptions says why a revision is retracted, and what takes its place.
type RetractOptions struct {
	Author string
	// Reason is required. Whoever asks for the revision is told it.
	Reason string
	// Replacement is the revision to which the tags move. By default it is the
	// nearest earlier one that is not retracted, or else the nearest later one.
	Replacement int
}

// Retract refuses new requests for a revision. Live ones carry on.
func (s *Store) Retract(ctx context.Context, ref string, options RetractOptions) (Entry, error) {
	if strings.TrimSpace(options.Reason) == "" {
		return Entry{}, refuse(ErrInvalid, "give a reason; whoever asks for the revision will be told it")
	}
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return Entry{}, err
	}
	pin := found[0].pin
	entry := Entry{Action: ActionRetract, Author: options.Author, Message: options.Reason}
	status, reply, err := s.write(ctx, retractScript, pin.Name, entry, pin.Revision, options.Reason, options.Replacement)
	if err != nil {
		return Entry{}, err
	}
	if status == "unusable" {
		return Entry{}, refuse(ErrInvalid, "revision %d cannot replace %s: it must be another revision that exists and is not retracted", options.Replacement, pin)
	}
	return decodeEntry(reply)
}
