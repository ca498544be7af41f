package duration

import "time"

// Tighter returns the shorter of two limits, where zero is no limit.
func Tighter(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
