package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheReadmesCommandsAndTemplateWorkAsWritten(t *testing.T) {
	u := withExamples(t, "guestbook")
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	var said string
	for _, line := range regexp.MustCompile(`(?m)^usher ([^#\n]*)`).FindAllSubmatch(readme, -1) {
		said += u.MustCLI(strings.Fields(string(line[1]))...)
	}
	wantMention(t, said, "http://127.0.0.1:", "claimed", "Hello")
	u.Await("demo", "released")

	curl := regexp.MustCompile(`(?m)^curl -d '(.*)' 'http://127.0.0.1:4700(.*)'`).FindSubmatch(readme)
	posted := u.Call(http.MethodPost, string(curl[2]), curl[1], "Content-Type", "application/x-www-form-urlencoded").Request()
	wantMention(t, fetch(t, u.Await(posted.ID, "claimed").Output("url")), "Guestbook")

	sql := strings.NewReplacer(`port "http"`, `port "sql"`, `port     = "http"`, `port     = "sql"`)
	u.Push("shop", map[string]string{
		"usher.hcl":     string(regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(readme)[1]),
		"db.nomad.hcl":  sql.Replace(taskJob{Name: "db", Args: []string{"-port", "${NOMAD_PORT_sql}"}}.HCL()),
		"web.nomad.hcl": taskJob{Name: "web", Vars: []string{"db_addr"}}.HCL(),
	})
	shop := u.Await(u.Submit("shop", nil).ID, "claimed")
	fetch(t, "http://"+fetch(t, shop.Output("url")+"/env/db_addr")+"/health")
}
