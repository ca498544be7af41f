package capacity

import (
	"encoding/json"
	"slices"
	"strings"
)

// Kept is what the last whole cycle has set aside for the waiting list. The leader
// publishes it, so that a change on any replica takes its turn behind those requests.
type Kept struct {
	Portions []KeptPortion `json:"kept,omitempty"`
	// Strict is set if nothing may pass.
	Strict bool `json:"strict,omitempty"`
}

type KeptPortion struct {
	Node    string  `json:"node"`
	Amounts amounts `json:"amounts"`
}

func DecodeKept(memo string) (k Kept) {
	_ = json.Unmarshal([]byte(memo), &k) // Without a memo, nothing is kept.
	return k
}

// ListSpare returns the room that waiting requests may take from the pools.
func (o *Occupancy) ListSpare() (portions []Portion) {
	for _, t := range o.Tenants {
		if t.Spare {
			portions = append(portions, t.Portions...)
		}
	}
	return portions
}

// ExplainChange says why a tenant cannot have other needs now, or returns "".
func (m *Model) ExplainChange(t *Tenant, needs Footprint, k Kept) string {
	freed := slices.Concat(m.ListSpare(), t.Promised())
	m.Room.GiveBack(freed...)
	defer m.Room.Take(freed...)

	lacks := m.placeChange(t, needs)
	if lacks != nil {
		if _, never := m.Empty.Place(Candidate{Needs: needs}); never != nil {
			return new(ExplainNeverFits(never, m.Empty.Matcher)).Error()
		}
		return ExplainShortage(lacks)
	}
	if !t.wouldGrow(needs) {
		return ""
	}
	if k.Strict {
		return StrictOrder
	}
	m.Room.Keep(m.Room.Locate(k.Portions))
	defer m.Room.KeepNothing()
	if lacks := m.placeChange(t, needs); lacks != nil {
		return ExplainKept(lacks)
	}
	return ""
}

func (m *Model) placeChange(t *Tenant, needs Footprint) *Misfit {
	if _, lacks := m.Room.Place(Candidate{Needs: needs, Held: t.Held}); lacks == nil {
		return nil
	}
	// Groups that the change removes or replaces make room too.
	held := t.Portions[:len(t.Held)]
	m.Room.GiveBack(held...)
	defer m.Room.Take(held...)
	_, lacks := m.Room.Place(Candidate{Needs: needs})
	return lacks
}

// wouldGrow reports whether the needs are, in all, for more of something than the tenant has.
func (t *Tenant) wouldGrow(needs Footprint) bool {
	more := amounts{}
	for _, stage := range needs.Stages {
		for i := range stage.Groups {
			u := UnitOf(&stage.Groups[i])
			for r, amount := range u.plain {
				more[r] += u.Count * amount
			}
			for _, count := range u.Devices {
				more[devicePrefix] += u.Count * count
			}
			for _, m := range awaitedBy(u.Demand) {
				more[m.resource()] += u.Count
			}
		}
	}
	for _, part := range t.Portions {
		for r, amount := range part.Amounts {
			if strings.HasPrefix(string(r), devicePrefix) {
				r = devicePrefix // A job asks for a device by any of several names.
			}
			more[r] -= amount
		}
	}
	return len(more.beyond(nil)) > 0
}
