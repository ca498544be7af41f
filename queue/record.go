package queue

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// record is a Redis hash, any field of which may be absent and then reads as the
// zero value. Its getters remember each field that is not of their type.
type record struct {
	fields map[string]any
	err    error
}

// decodeRecord passes a hash in a reply to read, and reports the fields that were not of their type.
func decodeRecord(part any, read func(*record)) error {
	var r record
	if err := r.decodeReply(part); err != nil {
		return err
	}
	read(&r)
	return r.err
}

func (r *record) noteError(name string, err error) {
	if err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("the stored field %q: %w", name, err))
	}
}

func (r *record) has(name string) bool { return r.fields[name] != nil && r.fields[name] != "" }

func (r *record) text(name string) string {
	field, ok := r.fields[name]
	if !ok {
		return ""
	}
	text, err := expect[string](field, "text")
	r.noteError(name, err)
	return text
}

func (r *record) int64(name string) int64 {
	if !r.has(name) {
		return 0
	}
	n, err := decodeInt(r.fields[name])
	r.noteError(name, err)
	return n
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
	return json.RawMessage(r.text(name))
}

func (r *record) decode(name string, into any) {
	if r.has(name) {
		r.noteError(name, decodeJSON(r.fields[name], into))
	}
}

// decodeReply keeps a hash in a reply to be read later.
func (r *record) decodeReply(part any) (err error) {
	r.fields, err = decodePairs(part)
	return err
}
