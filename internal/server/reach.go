package server

import "time"

// reach ranks replicas by the servers that they reach beside Redis. Its values are stored.
type reach int

const (
	// reachesNothing is also a replica that reaches only Consul, which is of no use without Nomad.
	reachesNothing reach = iota
	reachesNomad
	reachesNomadAndConsul
)

const (
	// reachLife is how long a replica's word on what it reaches holds.
	reachLife = 3 * time.Second
	// standDownAfter is how long another replica must have reached more before this
	// one gives up its work. Replicas notice that a server has gone, or come back, up
	// to a probe apart, and a dead replica's word holds for a while. This outlasts both.
	standDownAfter = max(probeTimeout+2*probeInterval, reachLife) + time.Second
	// longestGap between two comparisons is short enough that nobody's word lapses in
	// it. After a longer one, as when Redis was away, the others need time to speak again.
	longestGap = reachLife - 2*probeInterval
)

// standing decides whether a replica stands down, from one comparison with the
// other replicas after another.
type standing struct {
	down bool
	// compared is the time of the last comparison, and steadySince that of the last gap's end.
	compared, steadySince time.Time
	// behindSince is when another replica began to reach more. It is zero while none does.
	behindSince time.Time
}

// update takes this replica's reach and the greatest of the others'.
func (s *standing) update(own, best reach, now time.Time) {
	if now.Sub(s.compared) > longestGap {
		s.steadySince, s.behindSince = now, time.Time{}
	}
	s.compared = now
	switch {
	case best <= own:
		s.behindSince = time.Time{}
		s.down = s.down && own != reachesNomadAndConsul && now.Sub(s.steadySince) < reachLife
	case s.behindSince.IsZero():
		s.behindSince = now
	case now.Sub(s.behindSince) >= standDownAfter:
		s.down = true
	}
}
