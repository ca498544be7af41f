package queue

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/machine"
)

//go:embed lua
var lua embed.FS

// The two keys that Go needs by name. lua/lib/keys.lua lists them all.
func (q *Queue) eventsKey() string   { return q.prefix + "events" }
func (q *Queue) wakeChannel() string { return q.prefix + "wake" }

// scriptKeys routes a script. The prefix is no key, so while a Cluster moves the
// slot neither side has both, and Redis refuses the call. With one name alone it
// would run the script on the side that has only some of the data.
func (q *Queue) scriptKeys() []string { return []string{q.prefix, q.prefix + "meta"} }

// script is a file in lua/, whose header states its contract. It receives its Args
// as JSON, in which Lua takes null, 0 and "" for values, so a field that may be
// absent must be omitted. Its Reply is a type that decodeReply can fill.
type script[Args, Reply any] struct {
	name string
	// lua is joined at its first use, so that a program which never calls Redis starts quickly.
	lua func() *redis.Script
}

// noArgs and done are for a script that takes nothing, and one that only replies 1.
type (
	noArgs struct{}
	done   bool
)

func newScript[Args, Reply any](name string) script[Args, Reply] {
	return script[Args, Reply]{name, sync.OnceValue(func() *redis.Script { return redis.NewScript(joinSource(name)) })}
}

// run calls the script. Large texts go in rest, where they need no escaping.
func (s script[Args, Reply]) run(ctx context.Context, q *Queue, args Args, rest ...any) (reply Reply, err error) {
	encoded, err := json.Marshal(args)
	if err != nil {
		return reply, fmt.Errorf("encoding the arguments of the script %s: %w", s.name, err)
	}
	return s.readReply(s.lua().Run(ctx, q.redis, q.scriptKeys(), append([]any{encoded}, rest...)...))
}

// do is run for a caller that has no use for the reply.
func (s script[Args, Reply]) do(ctx context.Context, q *Queue, args Args) error {
	_, err := s.run(ctx, q, args)
	return err
}

func (s script[Args, Reply]) readReply(cmd *redis.Cmd) (Reply, error) {
	var reply, none Reply
	if cmd.Err() != nil {
		return none, classifyError(cmd.Err())
	}
	if err := decodeReply(cmd.Val(), &reply); err != nil {
		return none, fmt.Errorf("reading the reply of the script %s: %w", s.name, err)
	}
	return reply, nil
}

// joinSource puts what Go declares, and the libraries that a script needs, before
// the script. Redis has no require.
func joinSource(name string) string {
	body := readLua(name)
	source := fmt.Sprintf("local format = %d\n", Format) + luaDefaults() + luaUsageSpans() + luaMoves()
	for _, library := range addLibraries([]string{"keys", "base"}, body) {
		source += readLua("lib/" + library)
	}
	return source + body
}

var needsLine = regexp.MustCompile(`(?m)^-- Needs: (.*)$`)

// addLibraries appends the libraries that a file's header names, each after those that it needs itself.
func addLibraries(libraries []string, text string) []string {
	if line := needsLine.FindStringSubmatch(text); line != nil {
		for name := range strings.SplitSeq(line[1], ", ") {
			if !slices.Contains(libraries, name) {
				libraries = append(addLibraries(libraries, readLua("lib/"+name)), name)
			}
		}
	}
	return libraries
}

// luaMoves writes the request table for the scripts. It is a function and not a
// Lua table, which Redis would build again at every call.
func luaMoves() string {
	var b strings.Builder
	b.WriteString("local function is_move(from, to) return false\n")
	for _, move := range machine.Request.Moves() {
		for _, from := range move.From {
			fmt.Fprintf(&b, "  or from == '%s' and to == '%s' -- %s\n", from, move.To, move.On)
		}
	}
	return b.String() + "end\n"
}

func readLua(name string) string {
	text, err := lua.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // the files are embedded, so any test finds this
	}
	return string(text)
}

// encodeJSON writes one of this package's own types, none of which can fail.
func encodeJSON(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
