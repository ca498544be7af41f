package jobwarn

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// Package plan tests most warnings on what a real Nomad parses. These are of
// blocks that the Nomad there does not know, or could not run.
func TestWarningsOfSecretsConnectAndShorthands(t *testing.T) {
	for name, test := range map[string]struct{ group, says string }{
		"a secret under a job's name": {`"Tasks": [{"Secrets": [{"Provider": "nomad",` + "\n" + `"Path": "nomad/jobs/shop"}]}]`, `"nomad/jobs/shop"`},
		"a secret under its own ID":   {group: `"Tasks": [{"Secrets": [{"Provider": "nomad", "Path": "nomad/jobs/${NOMAD_JOB_ID}"}]}]`},
		"another provider's secret":   {group: `"Tasks": [{"Secrets": [{"Provider": "aws", "Path": "nomad/jobs/shop"}]}]`},
		"a port that Connect adds":    {group: `"Services": [{"Name": "a", "PortLabel": "connect-proxy-a"}]`},
		"a sidecar's tags":            {`"Services": [{"Name": "a", "Connect": {"SidecarService": {"Tags": [` + "\n" + `"urlprefix-/a"]}}}]`, "Fabio"},
		"${JOB} in a name":            {group: `"Services": [{"Name": "${JOB}-web", "Tags": ["traefik.enable=true"]}]`},
		"${JOB} in a tag":             {`"Services": [{"Name": "a", "CanaryTags": [` + "\n" + `"urlprefix-/${JOB}"]}]`, "Fabio"},
	} {
		source := `{"TaskGroups": [{"Name": "web", ` + test.group + `}]}`
		job, err := jobs.Decode([]byte(source))
		if err != nil {
			t.Fatal(err)
		}
		got := Find(Subject{Job: job, Source: source, Twin: func() *api.Job { return job }})
		if test.says == "" && len(got) > 0 || test.says != "" && (len(got) != 1 || got[0].Line != 2 || !strings.Contains(got[0].Message, test.says)) {
			t.Errorf("%s: got %+v, want %q on line 2", name, got, test.says)
		}
	}
}
