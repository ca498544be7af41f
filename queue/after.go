package queue

// mostPredecessors bounds the work of looking at one follower again.
const mostPredecessors = 100

// Predecessor is a request that must end before another may start.
type Predecessor struct {
	// Request is its ID.
	Request string `json:"request"`
	// On is how it must end: "completed", "failed", or "ended" for any way.
	On string `json:"on"`
}

func encodePredecessors(after []Predecessor) (string, error) {
	if len(after) == 0 {
		return "", nil
	}
	if len(after) > mostPredecessors {
		return "", refuse(ErrInvalid, "a request can come after at most %d others; make them one array", mostPredecessors)
	}
	for _, p := range after {
		if p.On != Completed && p.On != Failed && p.On != "ended" {
			return "", refuse(ErrInvalid, "a request comes after another that has completed, failed or ended, not %.40q", p.On)
		}
	}
	return encodeJSON(after), nil
}
