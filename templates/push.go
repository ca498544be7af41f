package templates

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
)

const maxMessage = 4096

var (
	//go:embed lua/record.lua
	recordLua string
	//go:embed lua/push.lua
	pushLua    string
	pushScript = redis.NewScript(recordLua + pushLua)
)

// PushOptions goes with a new revision.
type PushOptions struct {
	Author, Message string
	// IfMatch, if set, is the revision that must still be the highest: 0 for a
	// template that must not exist yet. Otherwise the error is ErrConflict.
	IfMatch *int
	// Check, if set, can refuse the template before it is stored.
	Check func(context.Context, *Template) error
}

// Draft loads a source with its imports as a push would, and stores nothing.
// A template that is wrong gives an *Error.
func (s *Store) Draft(ctx context.Context, source Source) (*Template, error) {
	return s.draft(ctx, sourceReader{Source: source})
}

func (s *Store) draft(ctx context.Context, source sourceReader) (*Template, error) {
	if source.Name == "" && source.check() == nil {
		source.Name = source.ownName()
	}
	head, err := s.client.HGet(ctx, s.keys.index(source.Name), "head").Int()
	if err != nil && !errors.Is(err, redis.Nil) && checkName(source.Name) == nil {
		return nil, fmt.Errorf("read template %s: %w", source.Name, err)
	}
	rules := backstage.ImportRulesOf(ctx)
	return load(source, head+1, func(ref Ref) (Source, int, error) {
		if rules.Allow != nil {
			if err := rules.Allow(ref.Name); err != nil {
				return Source{}, 0, err
			}
		}
		if rules.Planned != nil {
			if files, revision := rules.Planned(ref.Name, ref.Revision, ref.Tag); files != nil {
				return Source{Name: ref.Name, Files: files}, revision, nil
			}
		}
		found, err := s.resolve(ctx, ref.String())
		if err != nil {
			return Source{}, 0, err
		}
		if found[0].retracted {
			return Source{}, 0, found[0].retraction()
		}
		imported, _, err := s.read(ctx, found[0].pin)
		return imported, found[0].pin.Revision, err
	})
}

// Push stores a source as the next revision, even if nothing has changed.
func (s *Store) Push(ctx context.Context, source Source, options PushOptions) (Revision, error) {
	return s.push(ctx, sourceReader{Source: source}, options, Entry{Action: ActionPush})
}

// Rollback pushes an earlier revision's files again, as a new revision.
func (s *Store) Rollback(ctx context.Context, ref string, options PushOptions) (Revision, error) {
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return Revision{}, err
	}
	if found[0].retracted {
		return Revision{}, found[0].retraction()
	}
	source, _, err := s.read(ctx, found[0].pin)
	if err != nil {
		return Revision{}, err
	}
	return s.push(ctx, sourceReader{Source: source, stored: true}, options, Entry{Action: ActionRollback, From: found[0].pin.Revision})
}

func (s *Store) push(ctx context.Context, source sourceReader, options PushOptions, entry Entry) (Revision, error) {
	t, err := s.draft(ctx, source)
	if err == nil && options.Check != nil {
		err = options.Check(ctx, t)
	}
	if err != nil {
		return Revision{}, err
	}
	expected := ""
	if options.IfMatch != nil {
		expected = strconv.Itoa(*options.IfMatch)
	}
	files := []byte(encodeJSON(source.Files))
	summary := strings.Join(append([]string{digest(files)}, t.imports()...), " ")
	entry.Author, entry.Message = options.Author, options.Message
	status, reply, err := s.write(ctx, pushScript, t.Name, entry, t.Name, expected, summary, files, rand.Text())
	if err != nil {
		return Revision{}, err
	}
	if status == "archived" {
		return Revision{}, refuseArchived(t.Name, reply)
	}
	if status == "conflict" {
		return Revision{}, refuse(ErrConflict, "template %q is at revision %s, not %s; pull it, merge your edit and push again", t.Name, reply, expected)
	}
	if entry, err = decodeEntry(reply); err != nil {
		return Revision{}, err
	}
	revision := entry.revision(t.Name)
	revision.Tags, revision.Imports = []string{Latest}, t.imports()
	return revision, nil
}

// write runs a script that begins with record.lua.
func (s *Store) write(ctx context.Context, script *redis.Script, name string, entry Entry, args ...any) (status, reply string, err error) {
	if len(entry.Message) > maxMessage {
		return "", "", refuse(ErrInvalid, "the message is longer than the limit of %d bytes", maxMessage)
	}
	answer, err := script.Run(ctx, s.client, s.keys.all(name), append([]any{[]byte(encodeJSON(entry))}, args...)...).StringSlice()
	if err != nil {
		return "", "", fmt.Errorf("%s template %s: %w", entry.Action, name, err)
	}
	return answer[0], answer[1], nil
}
