package volume

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/volumeref"
)

//go:embed store.lua
var storeSource string

var storeScript = redis.NewScript(storeSource)

// errChanged says that a record is no longer as it was read.
var errChanged = errors.New("the volume's record has changed")

// Store has the records.
type Store struct {
	redis  redis.UniversalClient
	prefix string
}

// NewStore does not call Redis.
func NewStore(client redis.UniversalClient, prefix string) *Store { return &Store{client, prefix} }

type arguments map[string]any

func (s *Store) run(ctx context.Context, step string, args arguments, more ...any) (reply []string, now time.Time, err error) {
	args["do"] = step
	object, _ := json.Marshal(args) // It holds only strings and numbers.
	keys := []string{s.prefix + "volumes", s.prefix + "volumes:due"}
	if reply, err = storeScript.Run(ctx, s.redis, keys, append([]any{object}, more...)...).StringSlice(); err != nil {
		return nil, now, fmt.Errorf("%s the records of volumes: %w", step, err)
	}
	return reply[1:], timeOf(reply[0]), nil
}

func timeOf(ms string) time.Time {
	n, _ := strconv.ParseInt(ms, 10, 64)
	return time.UnixMilli(n).UTC()
}

// familyOf quotes each part before it joins them, so that no two owners share a family, whatever they are called.
func (s *Store) familyOf(u Use) string {
	parts := []string{s.prefix, u.Scope, u.Stage, u.Request}
	if u.Scope == volumeref.Owner {
		parts = []string{s.prefix, u.Scope, u.Stage, u.Owner, u.Template}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return volumeref.Prefix + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15]))
}

// useKey finds the volume that a request holds, also once it has been changed to another template.
func useKey(request, stage, scope string) string { return request + "/" + scope + "/" + stage }

// Find returns a record for each use. Where there is none yet, it is one without a folder.
func (s *Store) Find(ctx context.Context, uses ...Use) ([]*Volume, error) {
	wanted, blanks := make([]arguments, len(uses)), make([]Volume, len(uses))
	for i, u := range uses {
		blanks[i] = Volume{Family: s.familyOf(u), Scope: u.Scope, Owner: u.Owner, Template: u.Template, Stage: u.Stage}
		wanted[i] = arguments{"use": useKey(u.Request, u.Stage, u.Scope), "family": blanks[i].Family}
	}
	stored, now, err := s.run(ctx, "read", arguments{"wanted": wanted})
	found := make([]*Volume, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		found[i], err = decode(blanks[i], stored[i], now)
	}
	return found, err
}

// reread returns a record as it is now. Only what says whose it is need be set in the one given.
func (s *Store) reread(ctx context.Context, v *Volume) (*Volume, error) {
	stored, now, err := s.run(ctx, "read", arguments{"wanted": []arguments{{"use": "", "family": v.Family}}})
	if err != nil {
		return nil, err
	}
	return decode(Volume{Family: v.Family, Scope: v.Scope, Owner: v.Owner, Template: v.Template, Stage: v.Stage}, stored[0], now)
}

func decode(v Volume, stored string, now time.Time) (*Volume, error) {
	if v.stored, v.now, v.Holds = stored, now, map[string]hold{}; stored != "" {
		if err := json.Unmarshal([]byte(stored), &v); err != nil {
			return nil, fmt.Errorf("read the record of a volume: %w", err)
		}
	}
	return &v, nil
}

func (v *Volume) encode() string {
	if v.isEmpty() {
		return ""
	}
	text, _ := json.Marshal(v) // It holds only strings, numbers and times.
	return string(text)
}

// save fails with errChanged if someone else has saved the record since it was read.
func (s *Store) save(ctx context.Context, v *Volume) error {
	before, err := decode(Volume{}, v.stored, v.now)
	if err != nil {
		return err
	}
	args := arguments{"family": v.Family}
	for name, holds := range map[string][2]map[string]hold{"added": {v.Holds, before.Holds}, "dropped": {before.Holds, v.Holds}} {
		var uses []string
		for request := range holds[0] {
			if _, both := holds[1][request]; !both {
				uses = append(uses, useKey(request, v.Stage, v.Scope))
				args[name] = uses
			}
		}
	}
	text := v.encode()
	if due := v.due(); !due.IsZero() && text != "" {
		args["due"] = strconv.FormatInt(due.UnixMilli(), 10)
	}
	saved, _, err := s.run(ctx, "write", args, v.stored, text, v.Owner+"\x00"+v.Family)
	if err != nil {
		return err
	}
	if len(saved) == 0 {
		return errChanged
	}
	v.stored = text
	return nil
}

// update edits a record and saves any change, starting again for as long as others get in between.
func (s *Store) update(ctx context.Context, v *Volume, edit func(*Volume) error) (*Volume, error) {
	for {
		err := edit(v)
		if err == nil && v.encode() != v.stored {
			err = s.save(ctx, v)
		}
		if !errors.Is(err, errChanged) {
			return v, err
		}
		if v, err = s.reread(ctx, v); err != nil {
			return nil, err
		}
	}
}

// take returns a record that needs tending, and hides it from others for a while. If none does,
// it returns how long it is until one will, or idle.
func (s *Store) take(ctx context.Context, hide, idle time.Duration) (*Volume, time.Duration, error) {
	reply, now, err := s.run(ctx, "take", arguments{"hide": hide.Milliseconds()})
	switch len(reply) {
	case 0:
		return nil, idle, err
	case 1:
		return nil, min(timeOf(reply[0]).Sub(now), idle), nil
	}
	v, err := decode(Volume{}, reply[1], now)
	return v, 0, err
}

// list returns the records of an owner, or with nil of all, that come after a cursor.
func (s *Store) list(ctx context.Context, owner *string, after string, limit int) (found []*Volume, next string, err error) {
	from, to := after, "+"
	if owner != nil {
		from, to = max(after, *owner+"\x00"), "("+*owner+"\x01"
	}
	stored, now, err := s.run(ctx, "list", arguments{"limit": limit}, "("+from, to)
	for _, text := range stored {
		v, err := decode(Volume{}, text, now)
		if err != nil {
			return nil, "", err
		}
		if len(stored) == limit {
			next = v.Owner + "\x00" + v.Family
		}
		if owner == nil || v.Owner == *owner {
			found = append(found, v)
		}
	}
	return found, next, err
}
