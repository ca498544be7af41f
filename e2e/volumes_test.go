package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// volume is the API's document.
type volume struct {
	Name, ID, Scope, Owner, Template, Stage, Node, State, Reason string
	Requests                                                     []string
}

func (u *installation) Volumes() []volume {
	u.t.Helper()
	var page struct{ Items []volume }
	u.Call(http.MethodGet, "/volumes", nil).OK().Into(&page)
	return page.Items
}

// ofVolume gives an output of the stage "home".
func ofVolume(r request, output string) string {
	text, _ := r.Stages["home"].Outputs[output].(string)
	return text
}

// volumeTemplate runs the test task beside a volume.
func volumeTemplate(name, fields string, job taskJob) map[string]string {
	job.Provider, job.Vars = "nomad", append(job.Vars, "source", "folder", "word")
	job.Group += "\nvolume \"home\" {\n type = \"host\"\n source = var.source\n}"
	return map[string]string{"main.nomad.hcl": job.HCL(), "usher.hcl": `template "` + name + `" {}
input "word" { default = "" }
stage "volume" "home" {
` + fields + `
}
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { source = stage.home.name, folder = stage.home.path, word = input.word }
}
`}
}

func (u *installation) awaitVolumeGone(r request) {
	u.t.Helper()
	teststack.Eventually(u.t, "the volume is gone from its node, Nomad and the list", func() bool {
		_, onDisk := os.Stat(ofVolume(r, "path"))
		_, _, inNomad := u.Stack.Nomad().HostVolumes().Get(ofVolume(r, "id"), nil)
		return os.IsNotExist(onDisk) && inNomad != nil &&
			!slices.ContainsFunc(u.Volumes(), func(v volume) bool { return v.Name == ofVolume(r, "name") })
	})
}

// tryVolumes runs under the shipped policy. Its parts share a node and run at once, since each new volume takes Nomad some seconds.
func tryVolumes(t *testing.T, p *page) {
	files := map[string]string{"notes/usher.hcl": p.Take(`template "notes"`), "notes/web.nomad.hcl": p.Take(`job "web"`)}
	commands := p.Take("usher template push")
	stack := teststack.Start(t, devstack.Options{ACL: true, NoConsul: true, NewNomad: true})
	rules := fillIn(t, deployFile(t, "nomad-policy.hcl"), `# "host-volume-write"`, `"host-volume-write"`)
	if _, err := stack.Nomad().ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "usher", Rules: rules}, nil); err != nil {
		t.Fatal(err)
	}
	token, _, err := stack.Nomad().ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{"usher"}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	root := startGuarded(t, usherOptions{Stack: stack, Env: []string{"NOMAD_TOKEN=" + token.SecretID}})
	root.Push("scratch", volumeTemplate("scratch", "", taskJob{}))
	root.Push("refused", volumeTemplate("refused", `parameters = { mode = "rwx" }`, taskJob{}))
	bo := root.AsHolder("bo")
	scratch, refused := bo.Submit("scratch", nil), bo.Submit("refused", nil)

	ana := root.AsHolder("ana", "--role", "author")
	wantMention(t, ana.Terminal(files).Run(commands), "usher-volume-", "in use")
	mine := ana.Get("mine")
	if err := os.WriteFile(filepath.Join(mine.Output("folder"), "note"), []byte("still here"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantMention(t, bo.Await(refused.ID, "failed").Failure.Detail, "Nomad refused the volume", `"mode"`)
	othersCannotHaveAVolume(t, root.AsHolder("Ana"), mine)
	aRequestsVolumeGoesWithIt(t, bo, bo.Await(scratch.ID, "claimed"))
	aFileOutlastsSleep(t, ana, mine)
	anOwnersVolumeWaitsForThem(t, ana, mine)
	wantMention(t, root.Call(http.MethodGet, "/audit?action=remove-volume", nil).OK().Body, ofVolume(mine, "name"), `owner=\"ana\"`)
}

func othersCannotHaveAVolume(t *testing.T, other *installation, theirs request) {
	name := ofVolume(theirs, "name")
	other.Call(http.MethodDelete, "/volumes/"+name+"?force=true", nil).Want(http.StatusNotFound)
	other.Call(http.MethodGet, "/volumes?owner="+theirs.Owner, nil).Want(http.StatusForbidden)
	if seen := other.Volumes(); len(seen) > 0 {
		t.Errorf("another owner sees %+v", seen)
	}
	job := taskJob{Provider: "nomad", Vars: []string{"source"}, Group: "volume \"v\" {\n type = \"host\"\n source = var.source\n}"}
	other.As(operatorToken()).Push("named", map[string]string{"main.nomad.hcl": fillIn(t, job.HCL(), `default = ""`, `default = "data"`)})
	wantMention(t, other.Await(other.Submit("named", object{"source": name}).ID, "failed").Failure.Detail, "is not this request's")
}

func aRequestsVolumeGoesWithIt(t *testing.T, u *installation, r request) {
	changed := u.Call(http.MethodPatch, "/job/"+r.ID+"?wait=90s", object{"inputs": object{"word": "anew"}, "replace": []string{"home"}}).OK().Request()
	if changed.Inputs["word"] != "anew" || ofVolume(changed, "id") != ofVolume(r, "id") {
		t.Errorf("it had the volume %s, and after a change is %s", ofVolume(r, "id"), changed)
	}
	u.Release(r.ID)
	u.awaitVolumeGone(r)
}

func aFileOutlastsSleep(t *testing.T, u *installation, r request) {
	u.MustCLI("sleep", r.ID)
	u.Await(r.ID, "asleep")
	wantMention(t, u.CLI("volume", "remove", ofVolume(r, "name")).Stderr, "is asleep, and has its files in the volume")
	u.MustCLI("wake", r.ID)
	if text := fetch(t, u.Await(r.ID, "claimed").Output("url")+"/note"); text != "still here" {
		t.Errorf("on waking it finds %q", text)
	}
}

func anOwnersVolumeWaitsForThem(t *testing.T, u *installation, first request) {
	name := ofVolume(first, "name")
	wantMention(t, u.CLI("volume", "remove", "--force", name).Stderr, first.ID, "release it or put it to sleep")
	u.Release(first.ID)
	wantMention(t, u.MustCLI("volume"), name, "kept until")

	setEligible := func(eligible bool) {
		if _, err := u.Stack.Nomad().Nodes().ToggleEligibility(u.Stack.NomadServer.NodeID, eligible, nil); err != nil {
			t.Fatal(err)
		}
	}
	setEligible(false)
	teststack.Eventually(t, "the volume is unavailable", func() bool { return strings.Contains(u.MustCLI("volume"), "unavailable: the node is ineligible") })
	id := u.Submit("notes", nil).ID
	u.awaitHeldUp(id, "usher volume remove --force "+name)
	setEligible(true)
	if text := fetch(t, u.Await(id, "claimed").Output("url")+"/note"); text != "still here" {
		t.Errorf("the next request finds %q", text)
	}

	u.Release(id)
	u.MustCLI("volume", "remove", name)
	u.awaitVolumeGone(first)
}

func TestAPushSaysWhatAVolumeLacks(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	files := volumeTemplate("old", "", taskJob{})
	files["usher.hcl"] = fillIn(t, files["usher.hcl"], "stage.home.name", `"other"`)
	result := u.CLI("template", "push", writeFiles(t, files))
	if result.Code == 0 {
		t.Errorf("it was pushed: %+v", result)
	}
	wantMention(t, result.Stderr, "usher.hcl:3", "needs Nomad 1.10 or later", "1.6.3", "also pass stage.home.name")
}
