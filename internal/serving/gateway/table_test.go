package gateway

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
)

// deaf returns a gateway that is not running, and so hears of no change.
func deaf(t *testing.T, client redis.UniversalClient, options Options) replica {
	options.Listen = "127.0.0.1:0"
	g := must(New(t.Context(), client, "{test}:", options))
	t.Cleanup(g.Close)
	return replica{Gateway: g, t: t}
}

func TestAReplicaCatchesUpWithWhatItDidNotHear(t *testing.T) {
	t.Parallel()
	client := teststack.Redis(t)
	here, there := deaf(t, client, Options{}), deaf(t, client, Options{})
	agree := func(after string, want int) {
		t.Helper()
		if err := there.catchUp(t.Context()); err != nil || len(there.table()) != want {
			t.Fatalf("after %s it has %d routes, want %d: %v", after, len(there.table()), want, err)
		}
	}
	here.open(call("first", "http", ""))
	agree("its start", 1)
	here.open(call("second", "http", ""))
	here.open(call("third", "http", ""))
	here.destroy("first")
	agree("a few changes", 2)

	here.destroy("second")
	must(client.ZAdd(t.Context(), here.store.keys.log, redis.Z{Score: 2 * loggedChanges, Member: "much later"}).Result())
	here.open(call("third", "http", ""))
	if logged := must(client.ZCard(t.Context(), here.store.keys.log).Result()); logged != 2 {
		t.Errorf("the log keeps %d changes", logged)
	}
	agree("more changes than are logged", 1)
	must(client.FlushAll(t.Context()).Result())
	agree("Redis has lost its data", 0)
}

func TestRoutesAtRestAreNeitherReadNorWalked(t *testing.T) {
	t.Parallel()
	client, inspected := teststack.Redis(t), map[string]bool{}
	g := deaf(t, client, Options{Exists: func(_ context.Context, environment string) (bool, error) {
		inspected[environment] = true
		return true, nil
	}})
	const asleep = 1000
	pipe := client.Pipeline()
	for i := range asleep {
		name := fmt.Sprint(i)
		pipe.HSet(t.Context(), g.store.keys.stages, stageKey(name, "front"), name)
		pipe.HSet(t.Context(), g.store.keys.routes, name, must(record{Environment: name, Asleep: true, Activity: activity{Ask: "/"}}.encode()))
	}
	must(pipe.Exec(t.Context()))
	if err := g.catchUp(t.Context()); err != nil || len(g.table()) != asleep {
		t.Fatalf("it has %d routes: %v", len(g.table()), err)
	}

	must(client.ConfigResetStat(t.Context()).Result())
	for _, round := range []func(context.Context) error{g.tend, g.catchUp, g.sweep} {
		if err := round(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	commands := must(client.InfoMap(t.Context(), "commandstats").Result())["Commandstats"]
	if commands["cmdstat_hgetall"]+commands["cmdstat_hkeys"]+commands["cmdstat_hmget"]+commands["cmdstat_hget"] != "" || commands["cmdstat_zrange"] == "" {
		t.Errorf("at rest it calls %v", commands)
	}
	if attended := len(g.busy.take()) + len(g.unbound.take()); len(inspected) > sweptAtRest || attended > 0 {
		t.Errorf("it inspected %d environments, and attends to %d routes", len(inspected), attended)
	}
	for rounds := 0; len(inspected) < asleep; rounds++ {
		if err := g.sweep(t.Context()); err != nil || rounds > asleep {
			t.Fatalf("sweeps reach only %d routes: %v", len(inspected), err)
		}
	}
}
