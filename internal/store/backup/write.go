package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/store/redisconn"
)

// Write copies every key to a file, and returns how many there were. With
// paused, Redis takes no writes meanwhile; without, no replica may be running.
func Write(ctx context.Context, options Options, file io.Writer, paused bool) (int, error) {
	server, err := redisconn.Primary(ctx, options.Redis, options.Prefix)
	if err != nil {
		return 0, err
	}
	began := processOf(ctx, server)
	buffered := bufio.NewWriter(file)
	w := &writer{Options: options, server: server, lines: json.NewEncoder(buffered)}
	if paused {
		w.pause.server = server
		defer w.pause.end(ctx)
	}
	err = errors.Join(w.pause.hold(ctx), w.lines.Encode(Header{fileVersion, options.Format, options.Installation, time.Now().UTC()}))
	if err == nil {
		err = options.scan(ctx, server, func(keys []string) error { return w.copyKeys(ctx, keys) })
	}
	if err != nil {
		return 0, err
	}
	if processOf(ctx, server) != began {
		return 0, errors.New("Redis restarted or failed over during the backup, which may therefore lack keys; try again")
	}
	if w.keys == 0 {
		return 0, fmt.Errorf("Redis has nothing of an installation named %q", options.Installation)
	}
	return w.keys, errors.Join(w.pause.hold(ctx), w.lines.Encode(trailer{&w.keys}), buffered.Flush())
}

type writer struct {
	Options
	server redis.UniversalClient
	lines  *json.Encoder
	pause  pause
	keys   int
}

// reading is one key on its way into the file, a page at a time.
type reading struct {
	key, kind string
	expires   int64
	cursor    string
}

func (w *writer) copyKeys(ctx context.Context, keys []string) error {
	facts, err := w.server.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, key := range keys {
			pipe.Do(ctx, "TYPE", key)
			pipe.Do(ctx, "PEXPIRETIME", key)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the keys' types: %w", err)
	}
	var open []*reading
	for i, key := range keys {
		kind, _ := facts[2*i].(*redis.Cmd).Text()
		expires, _ := facts[2*i+1].(*redis.Cmd).Int64()
		if kind != "none" { // or it has expired
			open = append(open, &reading{key: key, kind: kind, expires: expires, cursor: "0"})
		}
	}
	w.keys += len(open)
	for err == nil && len(open) > 0 {
		open, err = w.copyPages(ctx, open)
	}
	return err
}

// copyPages copies a page of each key, and returns the keys that have more.
func (w *writer) copyPages(ctx context.Context, open []*reading) (more []*reading, err error) {
	if err := w.pause.hold(ctx); err != nil {
		return nil, err
	}
	pages, _ := w.server.Pipelined(ctx, func(pipe redis.Pipeliner) error { // each has its own error
		for _, r := range open {
			pipe.Do(ctx, r.query()...)
		}
		return nil
	})
	for i, r := range open {
		page, err := pages[i].(*redis.Cmd).Result()
		if errors.Is(err, redis.Nil) {
			continue // it has expired
		}
		if err != nil {
			return nil, fmt.Errorf("read the %s %s: %w", r.kind, r.key, err)
		}
		commands := r.take(page)
		if r.cursor != "0" {
			more = append(more, r)
		} else if r.expires > 0 {
			commands = append(commands, command{"PEXPIREAT", text(strconv.FormatInt(r.expires, 10))})
		}
		for _, c := range commands {
			if len(c) == 1 {
				continue // a page may be empty
			}
			if err := w.lines.Encode(slices.Insert(c, 1, text(strings.TrimPrefix(r.key, w.Prefix)))); err != nil {
				return nil, err
			}
		}
	}
	return more, nil
}

func (r *reading) query() []any {
	switch r.kind {
	case "hash", "set", "zset":
		return []any{r.kind[:1] + "scan", r.key, r.cursor, "COUNT", batch}
	case "list":
		from, _ := strconv.Atoi(r.cursor)
		return []any{"LRANGE", r.key, from, from + batch - 1}
	case "stream":
		return []any{"XRANGE", r.key, "(" + r.cursor, "+", "COUNT", batch}
	}
	return []any{"GET", r.key}
}

// take turns a page into commands, which lack their key, and moves the cursor
// on. It is "0" again after the last page.
func (r *reading) take(page any) []command {
	items, _ := page.([]any)
	switch r.kind {
	case "hash", "set", "zset":
		r.cursor = fmt.Sprint(items[0])
		values := texts(items[1])
		if r.kind == "zset" {
			slices.Reverse(values) // ZADD takes each score before its member
		}
		return []command{append(command{map[string]text{"hash": "HSET", "set": "SADD", "zset": "ZADD"}[r.kind]}, values...)}
	case "list":
		from, _ := strconv.Atoi(r.cursor)
		if r.cursor = "0"; len(items) == batch {
			r.cursor = strconv.Itoa(from + batch)
		}
		return []command{append(command{"RPUSH"}, texts(page)...)}
	case "stream":
		var commands []command
		for _, item := range items {
			entry, _ := item.([]any)
			r.cursor = fmt.Sprint(entry[0])
			commands = append(commands, append(command{"XADD", text(r.cursor)}, texts(entry[1])...))
		}
		if len(items) < batch {
			r.cursor = "0"
		}
		return commands
	}
	return []command{{"SET", text(fmt.Sprint(page))}}
}

func texts(list any) (all []text) {
	items, _ := list.([]any)
	for _, item := range items {
		all = append(all, text(fmt.Sprint(item)))
	}
	return all
}
