package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestConsoleViews(t *testing.T) {
	inOneBrowser(t, map[string]func(*testing.T, *browser){
		"an array, its results and its files": viewsOfAnArray,
		"schedules":                           viewsOfSchedules,
		"teams, usage and pools":              viewsOfTheCluster,
		"sleep and volumes":                   viewsOfSleep,
		"a rollout":                           viewsOfARollout,
		"a roster":                            viewsOfAClass,
	})
}

// GoByTabs follows an entry of the navigation that leads to another page, and then one of its tabs.
func (p *tab) GoByTabs(entry, path string) {
	p.t.Helper()
	p.Click(fmt.Sprintf(".top nav a[href=%q]", entry))
	p.See(fmt.Sprintf(".subnav a[aria-current][href=%q]", entry), "")
	p.Click(fmt.Sprintf(".subnav a[href=%q]", path))
	p.See(fmt.Sprintf(".subnav a[aria-current][href=%q]", path), "")
}

// AgreeTo presses a button, and says yes to a question that has these words.
func (p *tab) AgreeTo(button, words string) {
	p.t.Helper()
	p.Click(button)
	p.See("#question", words)
	p.Click("#confirmed")
}

// Downloaded returns what the browser gets from a link.
func (p *tab) Downloaded(link string) string {
	p.t.Helper()
	p.See(link, "")
	var answer struct{ Result struct{ Value string } }
	p.send("Runtime.evaluate", object{"awaitPromise": true, "returnByValue": true,
		"expression": fmt.Sprintf(`fetch(document.querySelector(%q).href).then(answer => answer.text())`, link)}, &answer)
	return answer.Result.Value
}

func viewsOfAnArray(t *testing.T, b *browser) {
	root, mended := startGuarded(t, usherOptions{}), filepath.Join(t.TempDir(), "mended")
	pushStages(root, "sweep", `
		input "n" { type = number }
		stage "job" "run" {
		  file = "run.nomad.hcl"
		  vars = { value = input.n }
		}`,
		shellBatch("run", `[ $value != 2 ] || [ -e `+mended+` ]; echo "said `+markup+`"; echo "table $value" >"$USHER_FILES/`+markup+` 50%&#.csv"
			echo "{\"loss\": 0.$value, \"note\": \"`+markup+`\"}" >$USHER_RESULT`))
	ana := root.asPerson("ana", jwt.MapClaims{})
	root.Call(http.MethodPost, "/queue/pause", nil).OK()
	array := ana.Post(object{"template": "sweep", "name": "rates", "each": object{"n": []int{1, 2}}})
	p := b.signIn(t, ana, "/ui/requests/"+array.ID+"/members")
	p.See("#tally-waiting", "2 waiting")

	root.Call(http.MethodPost, "/queue/resume", nil).OK()
	good, bad := "#request-"+array.ID+"-0", "#request-"+array.ID+"-1"
	p.See("#state", "failed")
	p.See("#progress", "2 of 2 have ended")
	p.See(good, "n=1")
	p.See(good, `"loss":0.1,"note":"`+markup)
	p.Inspect("members")
	p.Click("#tally-failed")
	p.Lacks(good)
	p.See(bad, "failed")
	openGate(t, mended)
	p.Click("#retry-failed")
	p.See("#tally-completed", "2 completed")

	p.Click("#tally-all")
	p.Click(good + ` a[href$="/files"]`)
	p.See("#files", markup+" 50%&#.csv")
	p.See("#lines", "said "+markup)
	p.Inspect("files")
	wantMention(t, p.Downloaded("#files a[download]"), "table 1")
	wantMention(t, p.Downloaded("#log-of-run a[download]"), "said "+markup)
}

func viewsOfSchedules(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	p := b.signIn(t, root, "/ui/templates")
	p.GoByTabs("/", "/ui/schedules")
	p.See("#schedules", "usher schedule add")

	// The operator has a schedule of the same name, which no button of the other's may touch.
	const owner = markup + " & co"
	other := root.asPerson(owner, jwt.MapClaims{})
	nightly := object{"template": "key", "cron": "30 2 1 1 * 2090-2099", "time_zone": "Europe/Berlin"}
	root.Call(http.MethodPut, "/schedules/report", nightly).OK()
	other.Call(http.MethodPut, "/schedules/report", object{"template": "key", "cron": "* * * * * * *", "overlap": "skip"}).OK()
	root.Push("backup", map[string]string{"backup.nomad.hcl": strings.Replace(shellBatch("backup", "true").HCL(),
		"group ", "periodic { cron = \"0 3 1 1 * 2090\" }\ngroup ", 1)})
	row := fmt.Sprintf(`[id="schedule-%s:report"]`, url.QueryEscape(owner))
	p.See("#schedule-backup", "periodic job")
	p.See(row, "claimed")
	for _, action := range []string{"on", "off"} {
		other.Call(http.MethodPost, "/schedules/report/"+action+"?if_edition=0", nil).Want(http.StatusPreconditionFailed)
	}
	root.Call(http.MethodPost, "/schedules/backup/on?if_edition=0", nil).Want(http.StatusPreconditionFailed)
	var seen struct{ Edition string }
	root.Call(http.MethodGet, "/schedules/report", nil).OK().Into(&seen)
	root.Call(http.MethodPut, "/schedules/report", nightly).OK()
	root.Call(http.MethodPost, "/schedules/report/on?if_edition="+seen.Edition, nil).OK()
	nightly["priority"] = 7
	root.Call(http.MethodPut, "/schedules/report", nightly).OK()
	root.Call(http.MethodDelete, "/schedules/report?if_edition="+seen.Edition, nil).Want(http.StatusPreconditionFailed)
	p.Click(row + " .turn-off")
	p.See(row+" .state.off", "")
	p.See(`[id="schedule-root:report"] .state.on`, "")
	p.Inspect("schedules")

	p.Click(row + " a")
	p.See("#facts", owner)
	p.See("#runs", "claimed")
	p.See("#coming", "None while it is off")
	p.Click(".heading .turn-on")
	p.See("#coming li:nth-child(5)", "UTC")
	p.Inspect("schedule")
	p.Click(`.subnav a[href="/ui/schedules"]`)
	p.Click(row + " .remove")
	p.See("#question", "submits key at * * * * * * * (UTC)")
	other.Call(http.MethodPut, "/schedules/report", nightly).OK()
	p.Click("#confirmed")
	p.WasTold("has been replaced, and now submits key at 30 2 1 1")
	p.Logged("412")
	p.See(row, "Europe/Berlin")
	p.AgreeTo(row+" .remove", "“report” of "+owner)
	p.Lacks(row)
	other.Call(http.MethodGet, "/schedules/report", nil).Want(http.StatusNotFound)
	root.Call(http.MethodGet, "/schedules/report", nil).OK()

	p.Click("#schedule-backup a")
	p.See("h1", "backup")
	p.AgreeTo(".turn-on", "will be yours")
	p.See("#coming", "1 Jan 2090, 03:00:00 UTC")
}

func viewsOfTheCluster(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	p := b.signIn(t, root, "/ui/usage")
	p.See("#usage", "Nothing was held")
	p.GoByTabs("/ui/teams", "/ui/pools")
	p.See("#pools", "usher template push")
	p.See("#windows", "usher pool hold")
	p.Inspect("pools-empty")

	root.PushJob("lab", taskJob{Provider: "nomad"})
	root.pushText("key", keyTemplate+"input \"word\" { default = \""+markup+"\" }\npool { size = 1 }\n")
	root.Call(http.MethodPost, "/pools/windows", object{"template": "lab", "size": 3, "from": "2090-01-01T08:45:00Z", "until": "2090-01-01T10:00:00Z"}).OK()
	p.See("#pools .ready", "1")
	p.See("#pools", "word="+markup)
	p.See("#windows", "lab")
	p.Inspect("pools")
	p.AgreeTo("#windows button", "3 of lab from 1 Jan 2090, 08:45 UTC")
	p.See("#windows", "No room is held")

	p.Click(`.subnav a[href="/ui/teams"]`)
	p.See("#teams", "usher team set")
	root.Call(http.MethodPut, "/teams/research", object{"limit": object{"memory_mb": 4096}}).OK()
	root.Call(http.MethodPut, "/teams/vision", object{"parent": "research", "members": []string{markup},
		"guaranteed": object{"memory_mb": 64}, "limit": object{"cpu_mhz": 100, "memory_mb": 128, "devices": object{"gpu": 8}}}).OK()
	member := root.asPerson(markup, jwt.MapClaims{})
	member.Await(member.Submit("lab", nil).ID, "claimed")
	p.See("#team-vision", "32 MB")
	p.See("#team-vision", "64 MB guaranteed, limit 128 MB")
	p.See(".heading", "share is the largest part")
	p.See("#team-research", "32 MB")
	p.Inspect("teams")
	p.Click(`.subnav a[href="/ui/usage"]`)
	p.See("#totals", "vision")
	p.Click("#by-owner")
	p.See("#totals", markup)
	p.Inspect("usage")

	own := b.signIn(t, member, "/ui/teams")
	own.Lacks("#team-research")
	own.Click("#team-vision a")
	own.Click("#period-hour")
	own.See("#usage h2", "hour")
	own.See("#usage figure", "Mean memory held")
	own.See("#facts", markup)
	own.Inspect("team")
}

func viewsOfSleep(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{Stack: teststack.Start(t, devstack.Options{NoConsul: true, NewNomad: true})})
	root.Push("notes", volumeTemplate("notes", `scope = "owner"`, taskJob{}))
	owner := root.asPerson(markup, jwt.MapClaims{})
	p := b.signIn(t, owner, "/ui/sleeping")
	p.See("#asleep", "usher sleep")
	p.See("#volumes", "There are no volumes")

	r := owner.Await(owner.Post(object{"template": "notes", "name": "mine"}).ID, "claimed")
	row, volume := "#request-"+r.ID, "#volume-"+ofVolume(r, "name")
	owner.Call(http.MethodPost, "/job/"+r.ID+"/sleep", nil).OK()
	p.See(row, "mine")
	p.See(volume, "Held by "+r.ID)
	p.Lacks(volume + " button")
	p.Inspect("sleeping")
	root.Call(http.MethodPost, "/queue/pause", nil).OK()
	p.Click(row + " .wake")
	owner.Await(r.ID, "waiting")

	owner.Release(r.ID)
	p.See(volume+" .state", "kept")
	p.Click(volume + " button")
	p.See("#question", "“home” of notes that belongs to "+markup+" ("+ofVolume(r, "name")+")")
	p.Inspect("volume-removal")
	if _, err := os.Stat(ofVolume(r, "path")); err != nil {
		t.Errorf("the volume did not outlast the question: %v", err)
	}
	p.Click("#confirmed")
	owner.awaitVolumeGone(r)
	p.See("#volumes", "There are no volumes")
}

func viewsOfARollout(t *testing.T, b *browser) {
	root, gate := startGuarded(t, usherOptions{}), filepath.Join(t.TempDir(), "gate")
	root.pushText("lab", "template \"lab\" {}\nstage \"secret\" \"key\" {}\n")
	pushStages(root, "lab", `
		stage "secret" "key" {}
		stage "job" "main" { file = "main.nomad.hcl" }`, taskJob{Name: "main", Provider: "nomad", Args: []string{"-gate", gate}})
	for _, owner := range []string{markup, "bo"} {
		root.Await(root.Post(object{"template": "lab:1", "owner": owner}).ID, "claimed")
	}
	p := b.signIn(t, root, "/ui/rollouts")
	p.See("#rollouts", "usher rollout")
	root.Call(http.MethodPost, "/rollouts", object{"template": "lab:2", "batch_size": 1}).OK()
	p.See("#rollouts", "1 changing, 1 pending")
	p.Inspect("rollouts")

	p.Click("#rollouts a")
	p.See("#batch", "changing")
	p.Click("#pause")
	p.See("#notices", "Paused by root")
	p.See("#outcomes", markup)
	p.Inspect("rollout")
	openGate(t, gate)
	p.See("#tally-moved", "1 moved")
	p.Click("#tally-pending")
	p.Lacks("#outcomes .moved")
	p.See("#outcomes .state", "pending")
	p.AgreeTo("#resume", "lab:2")
	p.See("#state", "finished")
	p.See("#tally-moved", "2 moved")
	p.AgreeTo("#undo", "Undo the rollout to lab:2?")
	p.See("#state", "undone")
	p.See("#tally-reverted", "2 reverted")
}

func viewsOfAClass(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	p := b.signIn(t, root, "/ui/classes")
	p.See("#classes", "usher invite")
	var invitation struct {
		Roster []struct{ Owner, Path string }
	}
	root.Call(http.MethodPost, "/invitations", object{"template": "key", "class": "bio-101", "ttl": "3h", "names": []object{
		{"name": markup}, {"name": "Ana López", "id": "ana@uni.example"}, {"name": "Bo Li", "id": "bo@uni.example"},
	}}).OK().Into(&invitation)
	arrive := func(seat int) (row string, r request) {
		var guest struct{ Token string }
		root.As("").Call(http.MethodGet, invitation.Roster[seat].Path, nil, "Accept", "application/json").OK().Into(&guest)
		return "#seat-" + invitation.Roster[seat].Owner, root.As(guest.Token).Submit("key", nil)
	}
	first, firsts := arrive(0)
	p.See("#classes", "1 of 3 seats")
	p.Inspect("classes")

	p.Click("#classes a")
	p.See("#tally-not_arrived", "2 not arrived")
	ana, anas := arrive(1)
	p.See("#tally-claimed", "2 claimed")
	p.See(first, markup)
	p.Click(ana + " .sleep")
	p.See("#tally-asleep", "1 asleep")
	p.Click(ana + " summary")
	p.See(ana+" input", root.URL()+invitation.Roster[1].Path)
	p.Inspect("roster")
	p.AgreeTo(ana+" .release", "Ana López")
	root.Await(anas.ID, "released")
	p.See(ana+" .state", "released")
	p.See(first+" .state", "claimed")

	roster := strings.Trim(p.Until(`() => location.pathname`), `"`)
	p.AgreeTo("#withdraw", "to key for bio-101")
	root.Await(firsts.ID, "released")
	p.See("#classes", "No invitation is in force")
	p.Go(roster)
	p.See("#terms", "has ended")
	p.Lacks("#roster input")
}
