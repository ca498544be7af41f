package health

import (
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

const (
	// toleratedProbes is how many more probes may fail after the first.
	toleratedProbes = 3
	leastTolerance  = 5 * time.Second
	// A sidecar proxy's checks are not in the job, and run every 10 seconds.
	undeclaredTolerance = (toleratedProbes + 1) * 10 * time.Second
	// endless is the tolerance for what the job or an operator has asked to let be.
	endless = 100 * 365 * 24 * time.Hour

	// Consul gives this name to the check that puts a service in maintenance.
	maintenanceCheck = "Service Maintenance Mode"
)

// toleranceOf says how long a check may fail. With check_restart, that is long
// enough for Nomad to restart the task first.
func toleranceOf(c check, declared []nomad.ServiceCheck) time.Duration {
	switch {
	case c.extra && c.name == maintenanceCheck:
		return endless
	case c.extra:
		return undeclaredTolerance
	}
	if own := declarationsOf(c, declared); len(own) > 0 {
		declared = own // Otherwise the node has filled in its name, and it may be any of them.
	}
	longest := leastTolerance
	for _, d := range declared {
		tolerance := time.Duration(toleratedProbes+d.SuccessBeforePassing)*d.Interval + d.Timeout
		if restart := d.CheckRestart; restart != nil && restart.Limit > 0 {
			if restart.IgnoreWarnings && c.status == consul.HealthWarning {
				return endless
			}
			tolerance += time.Duration(restart.Limit) * d.Interval
			if restart.Grace != nil {
				tolerance += *restart.Grace
			}
		}
		longest = max(longest, tolerance)
	}
	return longest
}
