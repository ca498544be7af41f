package queue

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// The parts of a script's reply. Scripts fix their shape, so a part of the
// wrong type reads as empty.

func asList(part any) []any {
	list, _ := part.([]any)
	return list
}

func asText(part any) string {
	text, _ := part.(string)
	return text
}

func asInt(part any) int64 {
	if text, ok := part.(string); ok {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	n, _ := part.(int64)
	return n
}

// record is a Redis hash. Its getters remember any JSON that they could not read.
type record struct {
	fields map[string]string
	err    error
}

// asRecord reads a list of names and values in turn.
func asRecord(part any) *record {
	flat := asList(part)
	r := &record{fields: make(map[string]string, len(flat)/2)}
	for i := 0; i+1 < len(flat); i += 2 {
		r.fields[asText(flat[i])] = asText(flat[i+1])
	}
	return r
}

func (r *record) text(name string) string { return r.fields[name] }
func (r *record) has(name string) bool    { return r.fields[name] != "" }

func (r *record) int64(name string) int64 {
	if !r.has(name) {
		return 0
	}
	return asInt(r.fields[name])
}

func (r *record) int(name string) int { return int(r.int64(name)) }

func (r *record) duration(name string) time.Duration {
	return time.Duration(r.int64(name)) * time.Millisecond
}

func (r *record) time(name string) time.Time { return fromMillis(r.int64(name)) }

func (r *record) raw(name string) json.RawMessage {
	if !r.has(name) {
		return nil
	}
	return json.RawMessage(r.fields[name])
}

func (r *record) decode(name string, into any) {
	if !r.has(name) {
		return
	}
	if err := json.Unmarshal(r.raw(name), into); err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("reading the stored field %q: %w", name, err))
	}
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
