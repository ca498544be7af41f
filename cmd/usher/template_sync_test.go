package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
)

// syncedFolder is a checkout that CI syncs.
type syncedFolder struct {
	redisRig
	path string
}

func (f syncedFolder) write(name, text string) {
	f.t.Helper()
	path := filepath.Join(f.path, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		f.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

// wantSync compares each template's action, revision and moved tags, in order.
func (f syncedFolder) wantSync(want string, flags ...string) {
	f.t.Helper()
	var synced wire.Synced
	if err := json.Unmarshal([]byte(f.want(0, append([]string{"template", "sync", f.path, "--json", "--tag", "stable"}, flags...))), &synced); err != nil {
		f.t.Fatal(err)
	}
	var got []string
	for _, item := range synced.Items {
		got = append(got, fmt.Sprintf("%s %s:%d %v", item.Action, item.Name, item.Revision, item.Tags))
	}
	if strings.Join(got, ", ") != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func (f syncedFolder) wantRefusal(texts ...string) {
	f.t.Helper()
	before := f.want(0, strings.Fields("template list --json"))
	f.want(1, []string{"template", "sync", f.path, "--tag", "stable", "--tag", "new"}, texts...)
	f.want(0, strings.Fields("template list --json"), before)
}

func newSyncedFolder(t *testing.T) syncedFolder {
	f := syncedFolder{newRedisRig(t), t.TempDir()}
	f.write("README.md", "Not a template")
	f.write(".git/broken/usher.hcl", "{")
	f.write("shared/base/usher.hcl", "\ufeff"+strings.ReplaceAll(keyStage, "\n", "\r\n"))
	f.write("app/usher.hcl", "template \"app\" { import = [\"base:stable\"] }\noutput \"key\" { value = stage.key.current }\n")
	return f
}

func TestSyncPushesOnlyWhatChangedWithImportsFirst(t *testing.T) {
	f := newSyncedFolder(t)
	f.wantSync("create base:1 [stable], create app:1 [stable]", "--dry-run")
	f.want(0, strings.Fields("template list"), "no templates yet")
	f.wantSync("create base:1 [stable], create app:1 [stable]")
	f.wantSync("keep base:1 [], keep app:1 []")
	f.wantSync("keep base:1 [qa], keep app:1 [qa]", "--tag", "qa")

	f.write("shared/base/usher.hcl", keyStage+"lease { max = \"1h\" }\n")
	f.want(0, []string{"template", "sync", f.path, "--dry-run"}, "+lease", "nothing was pushed")
	f.wantSync("push base:2 [stable], keep app:1 []", "-m", "9f2c1e0")
	f.want(0, strings.Fields("template log base"), "9f2c1e0", "moved tag stable from 1 to 2")
	f.want(0, strings.Fields("template show app:stable"), "Imports base:2")
}

func TestSyncPushesNothingIfOneTemplateIsBroken(t *testing.T) {
	f := newSyncedFolder(t)
	f.wantSync("create base:1 [stable], create app:1 [stable]")
	f.write("added/usher.hcl", keyStage)
	f.write("zoo/usher.hcl", keyStage+`stage "secrte" "b" {}`)
	f.write("shared/base/usher.hcl", `stage "secret" "renamed" {}`) // which breaks app, though that is as it was
	f.wantRefusal("zoo: usher.hcl:2", "app: usher.hcl:2", "Nothing was pushed")

	f.write("shared/base/usher.hcl", keyStage)
	f.write("zoo/usher.hcl", "template \"added\" {}\n"+keyStage)
	f.wantRefusal(`are both named "added"`)

	f.write("zoo/usher.hcl", keyStage)
	f.want(1, []string{"template", "sync", f.path, "--tag", "7"}, "cannot be set")
	f.want(1, []string{"template", "sync", t.TempDir()}, "has no template")
	f.wantSync("create added:1 [stable], push base:2 [stable], create zoo:1 [stable], keep app:1 []")
	f.want(0, strings.Fields("template retract base:2 --reason leaks"))
	f.wantRefusal("base:2, which was retracted (leaks)")
}

func TestSyncFindsFoldersAndLoneJobFiles(t *testing.T) {
	f := syncedFolder{redisRig{t: t}, t.TempDir()}
	for _, name := range []string{"a/usher.hcl", "a/web.nomad.hcl", "b/c.nomad", "d.nomad.hcl", "vars.hcl", ".e.nomad"} {
		f.write(name, "")
	}
	paths, err := findTemplates(f.path)
	if got := strings.ReplaceAll(strings.Join(paths, " "), f.path+"/", ""); err != nil || got != "a b/c.nomad d.nomad.hcl" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAnArchivedTemplateIsOutOfUseUntilItIsRestored(t *testing.T) {
	f := newSyncedFolder(t)
	f.wantSync("create base:1 [stable], create app:1 [stable]")
	f.want(0, strings.Fields("submit base --name live --detach"))
	f.want(1, strings.Fields("template archive base:1"), "archived whole")
	f.want(1, strings.Fields("template archive bsae"), "unknown template")
	f.want(0, strings.Fields("template archive base -m obsolete"), "Archived")

	if list := f.want(0, strings.Fields("template list"), "app"); strings.Contains(list, "base") {
		t.Errorf("it is listed:\n%s", list)
	}
	f.want(0, strings.Fields("template list --archived"), "obsolete")
	f.want(0, strings.Fields("template show base"), "Archived")
	f.want(1, strings.Fields("submit base:stable --detach"), "archived: obsolete", "usher template restore base")
	f.want(1, []string{"template", "push", filepath.Join(f.path, "shared/base")}, "archived")
	f.wantSync("archived base:1 [], keep app:1 []")
	f.want(0, strings.Fields("submit app --detach"))
	f.want(0, strings.Fields("extend live 1h"))

	f.want(0, strings.Fields("template restore base"), "Restored")
	f.want(0, strings.Fields("submit base:stable --detach"))
	f.want(0, strings.Fields("template log base"), "archived the template", "restored the template")
}
