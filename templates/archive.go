package templates

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
)

var (
	//go:embed lua/archive.lua
	archiveLua    string
	archiveScript = redis.NewScript(recordLua + archiveLua)
)

func init() {
	backstage.ArchiveOf = func(s any) any { return backstage.Archive[Entry](archive{s.(*Store)}) }
}

type archive struct{ store *Store }

func (a archive) Log(ctx context.Context, name, action, author, message string) (Entry, error) {
	if _, err := a.store.readIndex(ctx, name); err != nil {
		return Entry{}, err
	}
	_, reply, err := a.store.write(ctx, archiveScript, name, Entry{Action: action, Author: author, Message: message}, action, message)
	if err != nil {
		return Entry{}, err
	}
	return decodeEntry(reply)
}

func (a archive) Has(ctx context.Context, name string) (bool, error) {
	has, err := a.store.client.HExists(ctx, a.store.keys.index(name), "archived").Result()
	if err != nil {
		return false, fmt.Errorf("read template %s: %w", name, err)
	}
	return has, nil
}

// refuseArchived is an ErrRetracted, which every caller knows as a template that takes no request.
func refuseArchived(name, reason string) error {
	return refuse(errors.Join(ErrRetracted, backstage.ErrArchived), "%s; an author brings it back with \"usher template restore %s\"",
		strings.TrimSuffix(fmt.Sprintf("template %q is archived: %s", name, reason), ": "), name)
}
