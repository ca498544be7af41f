package health

import (
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

func TestTheToleranceForAFailingCheckComesFromTheJob(t *testing.T) {
	const s = time.Second
	every := func(name string, interval time.Duration, restart *nomad.CheckRestart) nomad.ServiceCheck {
		return nomad.ServiceCheck{Name: name, Interval: interval, Timeout: interval / 5, CheckRestart: restart}
	}
	service := func(checks ...nomad.ServiceCheck) nomad.Service { return nomad.Service{Checks: checks} }
	critical, warning := check{name: "http", status: "critical"}, check{name: "http", status: "warning"}
	for name, c := range map[string]struct {
		service nomad.Service
		results []check
		want    time.Duration
	}{
		"missing":          {service(every("http", 10*s, nil)), nil, 0},
		"every second":     {service(every("http", s, nil)), []check{critical}, 5 * s},
		"every 10 seconds": {service(every("http", 10*s, nil)), []check{critical}, 32 * s},
		"check_restart":    {service(every("http", 10*s, &nomad.CheckRestart{Limit: 3, Grace: new(90 * s)})), []check{critical}, 152 * s},
		"the service's check_restart": {
			nomad.Service{CheckRestart: &nomad.CheckRestart{Limit: 3}, Checks: []nomad.ServiceCheck{every("http", 10*s, nil)}}, []check{critical}, 62 * s,
		},
		"ignored warnings":      {service(every("http", 10*s, &nomad.CheckRestart{Limit: 3, IgnoreWarnings: true})), []check{warning}, endless},
		"the one that fails":    {service(every("http", 10*s, nil), every("slow", 60*s, nil)), []check{critical, {name: "slow", status: "passing"}}, 32 * s},
		"the least patient":     {service(every("http", 10*s, nil), every("slow", 60*s, nil)), []check{{name: "slow", status: "critical"}, critical}, 32 * s},
		"named on the node":     {service(every("${NOMAD_TASK_NAME}", 60*s, nil)), []check{critical}, 192 * s},
		"put in maintenance":    {service(), []check{{name: maintenanceCheck, status: "critical", extra: true}}, endless},
		"a sidecar proxy's own": {service(), []check{{name: "Connect Sidecar Listening", status: "critical", extra: true}}, 40 * s},
	} {
		report := judge(Target{Services: []*nomad.Service{&c.service}}, []Address{{}}, c.results)
		if report.Healthy || report.Tolerance != c.want {
			t.Errorf("%s: %+v, want a tolerance of %s", name, report, c.want)
		}
	}
}
