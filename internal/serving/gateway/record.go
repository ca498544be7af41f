package gateway

import (
	"encoding/json"
	"fmt"
)

// record is a route as every replica reads it from Redis.
type record struct {
	Environment string `json:"environment"`
	// Port is set for a TCP route.
	Port int `json:"port,omitempty"`
	// Targets are the addresses to forward to. With a Primary it is the only
	// one, and there are none while no instance is healthy.
	Targets []string `json:"targets"`
	Primary string   `json:"primary,omitempty"`

	Private bool `json:"-"`
	// WasPrivate says that browsers may hold passes for the route.
	WasPrivate bool     `json:"was_private,omitempty"`
	Asleep     bool     `json:"asleep,omitempty"`
	Activity   activity `json:"activity,omitzero"`
}

// storedRecord keeps a private route's record inside another. The first release lets
// anyone in, but sees only the outer one: no target, and a primary that none of its
// open connections leads to, so that it cuts them.
type storedRecord struct {
	record
	Private *record `json:"private,omitempty"`
}

func (r record) encode() ([]byte, error) {
	if r.Private {
		return json.Marshal(storedRecord{record{Environment: r.Environment, Primary: "private"}, &r})
	}
	return json.Marshal(r)
}

func decodeRecord(encoded string) (*record, error) {
	var stored storedRecord
	if err := json.Unmarshal([]byte(encoded), &stored); err != nil {
		return nil, fmt.Errorf("decode a route: %w", err)
	}
	if stored.Private == nil {
		return &stored.record, nil
	}
	stored.Private.Private = true
	return stored.Private, nil
}
