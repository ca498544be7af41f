package registry

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/internal/registry/query"
)

// Subject is what entries are about: a node, an environment, or any other key.
// Each owner has keys of its own, so nobody can take or probe another's.
type Subject struct {
	Key   string `json:"key" doc:"A node's ID, an environment's ID, or any other name"`
	Owner string `json:"owner,omitempty" doc:"Absent for a shared key, such as a node"`
}

// Entry is one fact about a subject.
type Entry struct {
	Subject
	Path      string          `json:"path"`
	Value     json.RawMessage `json:"value,omitempty"`
	UpdatedAt time.Time       `json:"updated_at"`
	ExpiresAt time.Time       `json:"expires_at,omitzero" doc:"Absent if it never does"`
}

// View is the part of the registry that someone may read. The zero View holds
// the shared keys only.
type View struct {
	// Owner adds one owner's keys, and All every owner's.
	Owner string
	All   bool
}

func (v View) holds(s Subject) bool { return v.All || s.Owner == "" || s.Owner == v.Owner }

// encode gives the subject as Redis has it: free of spaces, with one slash.
func (s Subject) encode() string { return query.Join(s.Owner, s.Key) }

func decodeSubject(encoded string) Subject {
	owner, key, _ := strings.Cut(encoded, "/")
	return Subject{Owner: query.Unescape(owner), Key: query.Unescape(key)}
}

// decodeEntry reads what lua/write.lua stored.
func decodeEntry(id, record string) (Entry, error) {
	subject, path, _ := strings.Cut(id, " ")
	fields := strings.SplitN(record, " ", 5)
	if len(fields) != 5 {
		return Entry{}, fmt.Errorf("registry entry %q has an unknown format", id)
	}
	entry := Entry{Subject: decodeSubject(subject), Path: path, UpdatedAt: decodeTime(fields[0]), ExpiresAt: decodeTime(fields[1])}
	if fields[4] != "" {
		entry.Value = json.RawMessage(fields[4])
	}
	return entry, nil
}

func decodeTime(millis string) time.Time {
	n, err := strconv.ParseInt(millis, 10, 64)
	if err != nil || n == 0 {
		return time.Time{}
	}
	return time.UnixMilli(n).UTC()
}

func (e Entry) lastsUntil(t time.Time) bool { return e.ExpiresAt.IsZero() || e.ExpiresAt.After(t) }

func (e Entry) meets(term query.Term, now time.Time) bool {
	fresh := term.Fresh == 0 || now.Sub(e.UpdatedAt) <= term.Fresh
	return fresh && e.lastsUntil(now.Add(term.Valid)) && term.Accepts(e.Path, e.Value)
}
