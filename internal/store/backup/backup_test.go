package backup

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
)

func installation(t *testing.T) Options {
	return Options{Redis: teststack.Redis(t), Installation: "a", Prefix: "{a}:", Format: 1}
}

func backUp(t *testing.T, options Options) []byte {
	t.Helper()
	var file bytes.Buffer
	if _, err := Write(t.Context(), options, &file, true); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestEveryTypeComesBackWhole(t *testing.T) {
	ctx, from, to := t.Context(), installation(t), installation(t)
	_, err := from.Redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for i := range 2*batch + 1 {
			value := fmt.Sprint("\xff\x00<é\n", i)
			pipe.HSet(ctx, "{a}:hash", value, value)
			pipe.SAdd(ctx, "{a}:set", value)
			pipe.ZAdd(ctx, "{a}:zset", redis.Z{Score: float64(1<<52 + i), Member: value})
			pipe.RPush(ctx, "{a}:list", value)
			pipe.XAdd(ctx, &redis.XAddArgs{Stream: "{a}:stream", Values: []string{"z", value, "a", ""}})
			pipe.Set(ctx, fmt.Sprint("{a}:string", i), value, time.Hour)
		}
		return pipe.Set(ctx, "{b}:other", "x", 0).Err()
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, keys, err := Restore(ctx, to, bytes.NewReader(backUp(t, from)), false); err != nil || keys != int(to.Redis.DBSize(ctx).Val()) {
		t.Fatalf("restored %d keys of %d: %v", keys, to.Redis.DBSize(ctx).Val(), err)
	}
	for _, query := range [][]any{
		{"HGETALL", "{a}:hash"}, {"ZRANGE", "{a}:zset", 0, -1, "WITHSCORES"},
		{"LRANGE", "{a}:list", 0, -1}, {"XRANGE", "{a}:stream", "-", "+"}, {"GET", "{a}:string7"}, {"PEXPIRETIME", "{a}:string7"},
	} {
		want, err := from.Redis.Do(ctx, query...).Result()
		if diff := cmp.Diff(want, to.Redis.Do(ctx, query...).Val()); diff != "" || err != nil {
			t.Errorf("%v (%v): %.500s", query, err, diff)
		}
	}
	if !cmp.Equal(from.Redis.SMembersMap(ctx, "{a}:set").Val(), to.Redis.SMembersMap(ctx, "{a}:set").Val()) {
		t.Error("the set differs")
	}
	if to.Redis.Exists(ctx, "{b}:other").Val() != 0 {
		t.Error("another installation's key came along")
	}
}

func TestBackupIsOfOneInstant(t *testing.T) {
	ctx, from, to := t.Context(), installation(t), installation(t)
	step := redis.NewScript(`for i = 1, 2000 do redis.call('INCR', KEYS[1] .. i) end return 1`)
	if err := step.Run(ctx, from.Redis, []string{from.Prefix}).Err(); err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				step.Run(ctx, from.Redis, []string{from.Prefix}) // it times out while writes are paused
			}
		}
	})
	file := backUp(t, from)
	close(done)
	writer.Wait()

	if _, _, err := Restore(ctx, to, bytes.NewReader(file), false); err != nil {
		t.Fatal(err)
	}
	values := to.Redis.MGet(ctx, to.Redis.Keys(ctx, "*").Val()...).Val()
	for _, value := range values {
		if value != values[0] || len(values) != 2000 {
			t.Fatalf("of %d counters, one is at %v and another at %v", len(values), values[0], value)
		}
	}
}

func TestRestoreRefusesWithoutChangingAnything(t *testing.T) {
	ctx, options := t.Context(), installation(t)
	options.Redis.Set(ctx, "{a}:key", "old", 0)
	file := string(backUp(t, options))
	options.Redis.Set(ctx, "{a}:key", "new", 0)

	for want, damaged := range map[string]string{
		"not a file":         "REDIS0011",
		"cut short":          file[:strings.LastIndex(file, "{")],
		"damaged at line":    strings.Replace(file, `"SET"`, `"DEL"`, 1),
		"newer Usher":        strings.Replace(file, `"format":1`, `"format":2`, 1),
		"--installation b":   strings.Replace(file, `"installation":"a"`, `"installation":"b"`, 1),
		"--discard-existing": file,
	} {
		_, _, err := Restore(ctx, options, strings.NewReader(damaged), damaged != file)
		if err == nil || !strings.Contains(err.Error(), want) || options.Redis.Get(ctx, "{a}:key").Val() != "new" {
			t.Errorf("want a refusal that says %q and changes nothing, got %v", want, err)
		}
	}
	if _, _, err := Restore(ctx, options, strings.NewReader(file), true); err != nil || options.Redis.Get(ctx, "{a}:key").Val() != "old" {
		t.Errorf("with replace: %v", err)
	}
}
