package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

const longestOutput = 200

// Target is an allocation and the services that its job declares.
type Target struct {
	// Key is what Watch is called with to hear of this allocation.
	Key       string
	AllocID   string
	Namespace string
	// ConsulNode is the name of the allocation's node in Consul.
	ConsulNode string
	// ConsulDatacenter is that node's datacenter in Consul. Empty means the
	// datacenter of the agent that the watcher talks to.
	ConsulDatacenter string
	// Services all have the same provider, as Nomad demands of a group.
	Services []*nomad.Service
}

func (t Target) inNomad() bool { return t.Services[0].Provider == "nomad" }

func (t Target) declaredChecks() []nomad.ServiceCheck {
	var checks []nomad.ServiceCheck
	for _, service := range t.Services {
		for _, c := range service.Checks {
			c.OnUpdate, c.CheckRestart = cmp.Or(c.OnUpdate, service.OnUpdate), service.CheckRestart.Merge(c.CheckRestart)
			checks = append(checks, c)
		}
	}
	return checks
}

// Report is how an allocation's services stand.
type Report struct {
	// Healthy means that every service is registered and every check passes.
	Healthy bool
	// Reason says why not.
	Reason string
	// Passed means that the allocation has been reported healthy before.
	Passed bool
	// Tolerance is how long the checks that fail may go on failing before that is
	// more than a hiccup. It is zero if none fails, as when they are only missing.
	Tolerance time.Duration
	addresses []Address
}

// Address is where a service was registered.
type Address struct {
	Name string
	Host string
	Port int
	id   string
}

// Address returns the registration of a service on the port with this label.
func (r Report) Address(label string) (Address, bool) {
	for _, address := range r.addresses {
		// With either provider, an ID ends in the service's name and port label.
		if strings.HasSuffix(address.id, "-"+address.Name+"-"+label) {
			return address, true
		}
	}
	return Address{}, false
}

// check is one check's result, in Consul's words for either provider.
type check struct {
	name, status, output string
	node                 string
	// extra marks a check that the job does not declare, such as a proxy's.
	extra bool
}

// judge counts services and checks against the job, because a service can be
// listed before its checks are, and would look as if nothing were wrong.
func judge(t Target, addresses []Address, checks []check) Report {
	report := Report{addresses: addresses}
	declared, registered := t.declaredChecks(), 0
	for _, c := range checks {
		if !acceptable(c, declared) {
			if tolerance := toleranceOf(c, declared); report.Tolerance == 0 || tolerance < report.Tolerance {
				report.Reason, report.Tolerance = describe(c), tolerance
			}
		}
		if !c.extra {
			registered++
		}
	}
	provider := "Consul"
	if t.inNomad() {
		provider = "Nomad"
	}
	switch {
	case report.Tolerance > 0:
	case registered < len(declared):
		report.Reason = fmt.Sprintf("%d of %d checks are registered in %s", registered, len(declared), provider)
	case len(addresses) < len(t.Services):
		report.Reason = fmt.Sprintf("%d of %d services are registered in %s", len(addresses), len(t.Services), provider)
	default:
		report.Healthy = true
	}
	return report
}

// declarationsOf returns the checks in the job that a result may belong to. One
// without a name cannot be told from another such.
func declarationsOf(c check, declared []nomad.ServiceCheck) []nomad.ServiceCheck {
	named := func(name string) []nomad.ServiceCheck {
		return slices.DeleteFunc(slices.Clone(declared), func(d nomad.ServiceCheck) bool { return d.Name != name })
	}
	if found := named(c.name); len(found) > 0 {
		return found
	}
	return named("")
}

// acceptable honours on_update as a deployment does.
func acceptable(c check, declared []nomad.ServiceCheck) bool {
	if c.status == consul.HealthPassing {
		return true
	}
	own := declarationsOf(c, declared)
	return !c.extra && len(own) > 0 && !slices.ContainsFunc(own, func(d nomad.ServiceCheck) bool {
		return d.OnUpdate != nomad.OnUpdateIgnore && (d.OnUpdate != nomad.OnUpdateIgnoreWarn || c.status != consul.HealthWarning)
	})
}

func describe(c check) string {
	output := []rune(strings.Join(strings.Fields(c.output), " "))
	switch {
	case len(output) == 0:
		return fmt.Sprintf("check %q is %s (no output: it has not run yet, or the service did not answer)", c.name, c.status)
	case len(output) > longestOutput:
		output = append(output[:longestOutput], '…')
	}
	return fmt.Sprintf("check %q is %s (%s)", c.name, c.status, string(output))
}
