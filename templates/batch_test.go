package templates

import (
	"strings"
	"testing"
)

func TestMaxOnABatchDrawsAWarningThatPointsToTimeLimit(t *testing.T) {
	for _, c := range []struct {
		job, lease string
		warned     bool
	}{
		{"job \"j\" {\n type = \"batch\"\n}", `max = "1h"`, true},
		{`{"Job": {"Type": "batch", "TaskGroups": [{}]}}`, `max = "1h"`, true},
		{"job \"j\" {\n type = \"batch\"\n}", `time_limit = "1h"`, false},
		{`job "j" {}`, `max = "1h"`, false},
	} {
		template, err := Load(Source{Name: "t", Files: map[string][]byte{
			"usher.hcl": []byte("template \"t\" {}\nstage \"job\" \"j\" { file = \"j.nomad\" }\nlease { " + c.lease + " }"), "j.nomad": []byte(c.job),
		}})
		if err != nil {
			t.Fatal(err)
		}
		if warnings := strings.Join(template.Warnings, "\n"); strings.Contains(warnings, "set time_limit") != c.warned {
			t.Errorf("%s with %s: %q", c.job, c.lease, warnings)
		}
	}
}
