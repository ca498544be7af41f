package wire

import "time"

// DefaultTeam is the team of the owners who are in no other. It exists without being defined.
const DefaultTeam = "default"

// Quota is an amount of what teams share. What it leaves out is not counted.
type Quota struct {
	CPU      *int           `json:"cpu_mhz,omitempty" minimum:"0" maximum:"1000000000000"`
	MemoryMB *int           `json:"memory_mb,omitempty" minimum:"0" maximum:"1000000000000"`
	Devices  map[string]int `json:"devices,omitempty" maxProperties:"32" doc:"By type, such as gpu."`
}

// Team is the body of PUT /teams/{name}.
type Team struct {
	Members    []string `json:"members,omitempty" maxItems:"2000" doc:"Owners' names, in which * stands for any text."`
	Groups     []string `json:"groups,omitempty" maxItems:"100" doc:"Groups in the owners' tokens."`
	Parent     string   `json:"parent,omitempty" maxLength:"63"`
	Weight     float64  `json:"weight,omitempty" minimum:"0.001" maximum:"1000" doc:"Its share against its siblings'. By default, 1."`
	NodePool   string   `json:"node_pool,omitempty" maxLength:"128" doc:"The one node pool in which its guarantee and limit count. By default its parent's, or all."`
	Guaranteed Quota    `json:"guaranteed,omitzero" doc:"What it can always get."`
	Limit      Quota    `json:"limit,omitzero" doc:"The most that it may hold."`
}

// TeamStatus is a team as it stands.
type TeamStatus struct {
	Name string `json:"name"`
	Team
	Held     Quota    `json:"held" doc:"What it and the teams below it hold, stages still to come included."`
	Share    float64  `json:"share" doc:"The largest fraction that it has of any resource, half now and half in the past. Divided by its weight, that decides whose turn it is."`
	Warnings []string `json:"warnings,omitempty"`
}

// Preemption says why a request has to give up its room, or last had to.
type Preemption struct {
	By     string    `json:"by" doc:"The ID of the request that gets the room."`
	Owner  string    `json:"owner" doc:"That request's."`
	Reason string    `json:"reason"`
	At     time.Time `json:"at" doc:"The end of its grace."`
}

// Usage is the answer to GET /usage.
type Usage struct {
	From  time.Time  `json:"from" doc:"The start of the span that was counted, which may have been rounded down."`
	To    time.Time  `json:"to" doc:"Its end, which may have been rounded up."`
	By    string     `json:"by" enum:"team,owner,template"`
	Items []UsageRow `json:"items"`
}

// UsageRow has the one of team, owner and template that was asked for.
type UsageRow struct {
	Team     string `json:"team,omitempty"`
	Owner    string `json:"owner,omitempty"`
	Template string `json:"template,omitempty"`

	Requests        int     `json:"requests" doc:"How many were first admitted in the span."`
	CPUSeconds      float64 `json:"cpu_mhz_seconds"`
	MemoryMBSeconds float64 `json:"memory_mb_seconds"`
	DeviceSeconds   float64 `json:"device_seconds" doc:"Of all types together."`
	WaitSeconds     float64 `json:"wait_seconds" doc:"How long those admitted in the span had waited."`
}
