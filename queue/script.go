package queue

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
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

// newScript joins lua/NAME.lua to the libraries that its first line asks for
// with "--use". Redis has no require.
func newScript(name string) *redis.Script {
	body := luaFile(name)
	libraries := []string{"keys", "base"}
	if firstLine, _, _ := strings.Cut(body, "\n"); strings.HasPrefix(firstLine, "--use ") {
		libraries = append(libraries, strings.Fields(firstLine)[1:]...)
	}
	source := fmt.Sprintf("local format = %d\n", Format) + luaDefaults()
	for _, library := range libraries {
		source += luaFile("lib/" + library)
	}
	return redis.NewScript(source + body)
}

func luaFile(name string) string {
	text, err := lua.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // the files are embedded, so any test finds this
	}
	return string(text)
}

// args is a script's argument, which it receives as the table arg. Lua reads
// JSON's null as a value, so structs used instead must omit what is empty.
type args map[string]any

// with adds an argument unless it is the zero value.
func with[T comparable](a args, name string, value T) args {
	var zero T
	if value != zero {
		a[name] = value
	}
	return a
}

// run calls a script. Large texts go in rest, where they need no escaping.
func (q *Queue) run(ctx context.Context, script *redis.Script, arg any, rest ...any) *redis.Cmd {
	encoded, err := json.Marshal(arg)
	if err != nil {
		return redis.NewCmdResult(nil, fmt.Errorf("encoding a script's arguments: %w", err))
	}
	cmd := script.Run(ctx, q.redis, q.scriptKeys(), append([]any{encoded}, rest...)...)
	cmd.SetErr(classify(cmd.Err()))
	return cmd
}

// encode writes one of this package's own types, none of which can fail.
func encode(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
