package server

import (
	"strings"
	"testing"
	"time"
)

// Each digit is a reach at one probe, and each "x" a probe at which the replica has stood down.
// At a dash, Redis is away.
func TestReplicaStandsDownOnlyForAnotherThatStaysBetterOff(t *testing.T) {
	for name, c := range map[string]struct{ own, best, want string }{
		"cut off from Nomad, and back": {
			"2000000000022",
			"2222222222222",
			".........xx.."},
		"cut off from Consul, until the other dies": {
			"1111111111111",
			"2222222222000",
			"........xx..."},
		"Nomad is away for all, and the other is slow to notice": {
			"0000000000000",
			"2222222000000",
			"............."},
		"Nomad is back for all, and this one is slow to notice": {
			"0000000002222",
			"0002222222222",
			"............."},
		"short cuts do not add up": {
			"0000002000000",
			"2222222222222",
			"............."},
		"Redis is back, and the other has yet to speak": {
			"0000000000000000000",
			"222222222------0022",
			"........xxxxxxxxxxx"},
		"Redis is back, and the other is gone": {
			"00000000000000000000000",
			"222222222------00000000",
			"........xxxxxxxxxxxxx.."},
		"the cluster has no Consul": {
			"1111111111111",
			"1111111111111",
			"............."},
	} {
		var s standing
		var got strings.Builder
		now := time.Now()
		for i := range c.own {
			if c.best[i] != '-' {
				s.update(reach(c.own[i]-'0'), reach(c.best[i]-'0'), now)
			}
			got.WriteString(map[bool]string{false: ".", true: "x"}[s.down])
			now = now.Add(probeInterval)
		}
		if got.String() != c.want {
			t.Errorf("%s: got %s, want %s", name, &got, c.want)
		}
	}
}
