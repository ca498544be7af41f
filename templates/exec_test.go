package templates

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/base/backstage"
)

func TestExecIsAFlagOrAListOfStages(t *testing.T) {
	for setting, want := range map[string]string{
		``:               "{false []}",
		`exec = false`:   "{false []}",
		`exec = true`:    "{true []}",
		`exec = ["web"]`: "{false [web]}",
		`exec = ["wbe"]`: `there is no stage "wbe"`,
		`exec = "web"`:   "exec must be true, false, or a list",
		`exec = [1]`:     "exec must be true, false, or a list",
	} {
		template, err := Load(named("box", "template \"box\" {\n"+setting+"\n}\nstage \"secret\" \"web\" {}\n"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(backstage.ExecRuleOf(template))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", setting, got, want)
		}
	}
}
