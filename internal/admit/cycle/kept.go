package cycle

import (
	"encoding/json"

	"github.com/usherq/usher/internal/admit/capacity"
)

// EncodeKept gives the memo that capacity.DecodeKept reads, which is empty if nothing is kept.
func EncodeKept(r *capacity.Room, d Decision) string {
	k := capacity.Kept{Strict: d.strictlyHeld, Portions: r.Name(d.kept)}
	if len(k.Portions) == 0 && !k.Strict {
		return ""
	}
	encoded, _ := json.Marshal(k) // It holds only strings and numbers.
	return string(encoded)
}
