package wire

import "time"

// The states of a Volume.
const (
	VolumeMaking      = "making"
	VolumeInUse       = "in_use"
	VolumeKept        = "kept"
	VolumeUnavailable = "unavailable"
	VolumeRemoving    = "removing"
)

// Volume is a volume that a stage has made.
type Volume struct {
	Name     string `json:"name" doc:"Its name in Nomad."`
	ID       string `json:"id,omitempty" doc:"Its ID in Nomad."`
	Scope    string `json:"scope" enum:"owner,request"`
	Owner    string `json:"owner"`
	Template string `json:"template"`
	Stage    string `json:"stage"`
	Node     string `json:"node"`

	State    string   `json:"state" enum:"making,in_use,kept,unavailable,removing"`
	Reason   string   `json:"reason,omitempty" doc:"Why it is unavailable, or not yet removed."`
	Requests []string `json:"requests,omitempty" doc:"The requests that hold it, asleep or not."`

	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero" doc:"When it is removed, unless a request uses it first."`
}

// VolumePage is part of a list of volumes.
type VolumePage struct {
	Items []Volume `json:"items"`
	Next  string   `json:"next" doc:"The cursor of the next page; empty on the last."`
}
