package e2e

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

type registryPage struct{ Items []struct{ Key string } }

func (p registryPage) has(keys ...string) bool {
	var found []string
	for _, item := range p.Items {
		found = append(found, item.Key)
	}
	return slices.Equal(slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(keys)))
}

// awaitKeys waits until a query selects exactly these keys.
func (u *installation) awaitKeys(query string, keys ...string) {
	u.t.Helper()
	teststack.Eventually(u.t, query+" selects "+strings.Join(keys, ", "), func() bool {
		var page registryPage
		u.Call(http.MethodGet, "/registry?q="+url.QueryEscape(query), nil).OK().Into(&page)
		return page.has(keys...)
	})
}

func TestTheRegistryFromTheCommandLine(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	watch := u.Command(t.Context(), "registry", "watch", "address", "--json")
	output, err := watch.StdoutPipe()
	if err != nil || watch.Start() != nil {
		t.Fatal("the watch did not start: ", err)
	}
	t.Cleanup(func() { _ = watch.Wait() })
	lines := bufio.NewScanner(output)
	nextChange := func(want string) {
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Fatalf("the watch printed %q, want %s", lines.Text(), want)
		}
	}
	nextChange(`"ready"`)

	if note := u.CLI("registry", "set", "kiosk", "address/se/skane/lund").Stderr; !strings.Contains(note, "not the full ID of a known node") {
		t.Errorf("no warning about the key: %q", note)
	}
	nextChange("address/se/skane/lund")
	if table := u.MustCLI("registry", "find", "address/se"); !strings.Contains(table, "kiosk") {
		t.Errorf("address/se found:\n%s", table)
	}
	var page registryPage
	if err := json.Unmarshal([]byte(u.MustCLI("registry", "find", "address/s", "--json")), &page); err != nil || !page.has() {
		t.Errorf("address/s found %v (%v)", page, err)
	}
	if refused := u.CLI("registry", "set", "kiosk", "address/lund/se"); refused.Code == 0 || !strings.Contains(refused.Stderr, "COUNTRY/REGION/CITY") {
		t.Errorf("a malformed address gave %+v", refused)
	}
	u.MustCLI("registry", "unset", "kiosk", "address")
	nextChange(`"removed"`)

	u.MustCLI("registry", "value", "put", "config", `{"theme": "dark"}`)
	u.MustCLI("registry", "members", "add", "config", "b", "a 1", "c")
	u.MustCLI("registry", "members", "remove", "config", "c")
	got := u.MustCLI("registry", "value", "get", "config") + u.MustCLI("registry", "members", "list", "config")
	if want := "{\"theme\":\"dark\"}\na 1\nb\n"; got != want {
		t.Errorf("read back %q, want %q", got, want)
	}
}

func TestClientsNeitherReadOthersEntriesNorWriteANodes(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Env: []string{"USHER_JWT_SECRET=" + strings.Repeat("registry", 4)}})
	node := u.Stack.NomadServer.NodeID
	as := func(args ...string) *installation {
		return u.As(strings.TrimSpace(u.MustCLI(append([]string{"token"}, args...)...)))
	}
	operator, ann, bob, agent := as("root", "--role", "operator"), as("ann"), as("bob"), as("agent", "--group", "node:"+node)
	write := func(by *installation, key, path string) response {
		return by.Call(http.MethodPost, "/registry/entries/"+key, object{"path": path})
	}
	bobsWatch := bob.Stream("/registry/changes?prefix=site")

	write(ann, "notes", "site/secret").OK()
	write(operator, "shared", "site/public").OK()
	write(agent, node, "site/lab").OK()
	for _, key := range []string{node, "shared", "notes?owner=ann"} {
		write(bob, key, "site/mine").Want(http.StatusForbidden)
		bob.Call(http.MethodDelete, strings.Replace("/registry/entries/"+key+"?path=site", "ann?", "ann&", 1), nil).Want(http.StatusForbidden)
	}
	write(agent, "shared", "site/mine").Want(http.StatusForbidden)
	write(bob, "notes", "owner/ann").Want(http.StatusForbidden)
	for _, path := range []string{"?q=site&owner=ann", "/entries/notes?owner=ann", "/changes?owner=ann"} {
		bob.Call(http.MethodGet, "/registry"+path, nil).Want(http.StatusForbidden)
	}

	operator.awaitKeys("site", "notes", "shared", node)
	ann.awaitKeys("site/secret", "notes")
	bob.awaitKeys("site or not nomad", "shared", node)
	if body := bob.Call(http.MethodGet, "/registry/entries/notes", nil).OK().Body; strings.Contains(body, "secret") {
		t.Errorf("bob read ann's key: %s", body)
	}
	if first := bobsWatch.Await("a change", func(e event) bool { return e.Name == "set" }); !strings.Contains(first.Text, "site/public") {
		t.Errorf("bob's watch showed %s", first.Text)
	}
}

func TestAnotherReplicaTakesOverFillingTheRegistry(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("web", taskJob{})
	before := u.Await(u.Submit("web", nil).ID, "claimed").ID
	u.awaitKeys("usher/state/claimed", before)

	u.AddReplica()
	u.Replicas[0].Kill()
	u.Cancel(before)
	u.awaitKeys("usher/template/web", u.Await(u.Submit("web", nil).ID, "claimed").ID)
}

func TestAMalformedRequirementIsRefusedAtPush(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	text := strings.Replace(oneStage, "file =", "require = [\"height >= tall\"]\nfile =", 1)
	result := u.CLI("template", "push", writeFiles(t, map[string]string{"usher.hcl": text, "main.nomad.hcl": taskJob{}.HCL()}), "--name", "web")
	if result.Code == 0 || !strings.Contains(result.Stderr, "usher.hcl:") || !strings.Contains(result.Stderr, `expected a number after ">="`) {
		t.Errorf("the push gave %+v", result)
	}
}
