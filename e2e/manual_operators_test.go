package e2e

// The pages for operators.

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// unserved is an installation whose replica a page's own command is to start, at addr.
func unserved(t *testing.T, scheme string) (u *installation, addr string) {
	addr = teststack.Ports(t).Addr(0)
	return startUsher(t, usherOptions{Replicas: -1}).Via(&replica{URL: scheme + "://" + addr}), addr
}

func awaitListener(t *testing.T, addr string) {
	t.Helper()
	teststack.Eventually(t, "something listens at "+addr, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

func tryGateway(t *testing.T, p *page) {
	u, addr := unserved(t, "http")
	ports := teststack.Ports(t)
	u.Terminal(nil).Start(p.Take("usher serve"), "0.0.0.0:8080", ports.Addr(0), "10000-10999", fmt.Sprint(ports.First+1, "-", ports.Last))
	awaitListener(t, addr)

	pushStages(u, "jupyter", p.Take(`activity {`)+`
		stage "job" "jupyter" { file = "jupyter.nomad.hcl" }
		stage "secret" "token" {}`, taskJob{Name: "jupyter"})
	pushStages(u, "lab", p.Take(`stage "route"`)+`
		stage "job" "core" { file = "core.nomad.hcl" }
		output "url" { value = "http://${stage.ui.services.http.address}" }`,
		taskJob{Name: "core"}, taskJob{Name: "ui", Vars: []string{"api_url"}})
	told := fetch(t, u.Await(u.Submit("lab", nil).ID, "claimed").Output("url")+"/env/api_url")
	host := pick(t, told, `^http://(\w+\.apps\.example\.com)`)
	wantMention(t, gatewayAt("http://"+ports.Addr(0)).get(t, host, "/env/NOMAD_GROUP_NAME"), "core")
}

func tryManticore(t *testing.T, p *page) {
	ports := teststack.Ports(t)
	u := &installation{Name: "usher", t: t, Stack: new(devstack.Stack), via: &replica{URL: "http://" + ports.Addr(0)}}
	sh := u.Terminal(nil, "TMPDIR="+shortTempDir(t), fmt.Sprint("USHER_GATEWAY_PORTS=", ports.First+1, "-", ports.Last))
	printed := sh.Start(p.Take("usher dev"))
	teststack.Eventually(t, "usher dev is ready", func() bool { return strings.Contains(printed(), "Usher is ready") })
	wantMention(t, sh.Run(p.Take("curl")), `"passcode"`, "manticore:1")
}

func tryOperations(t *testing.T, p *page) {
	store := teststack.Redis(t) // its own, because a backup pauses it
	u := startUsher(t, usherOptions{Redis: urlOfRedis(store)})
	u.pushWeightless("lab")
	id := u.Await(u.Submit("lab", nil).ID, "claimed").ID
	sh := u.Terminal(nil)
	sh.Run(p.TakeBefore("usher restore"))

	u.Replicas[0].Stop()
	if err := store.FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	sh.Run(p.Take("usher restore"))
	u.Replicas[0].Start()
	wantMention(t, u.Get(id).State, "claimed")
}

func tryRegistry(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	node := u.Stack.NomadServer.NodeID
	u.awaitKeys("nomad/name", node)
	sh := u.Terminal(nil, "NODE_ID="+node)
	wantMention(t, sh.Run(p.TakeBefore("registry set")), node)
	wantMention(t, sh.Run(p.TakeBefore("registry find")), "lund", "1080", "55.7")
	wantMention(t, sh.Run(p.TakeBefore("registry watch")), node)
	watched := sh.Start(p.Take("registry watch"))
	teststack.Eventually(t, "the watch prints a change", func() bool {
		u.Call(http.MethodPost, "/registry/entries/kiosk", object{"path": "address/dk"}).OK()
		return strings.Contains(watched(), "address/dk")
	})

	pushStages(u, "sign", p.Take("require ")+`
		input "region" { type = string }
		input "height" { type = number }`, taskJob{Name: "player"})
	u.awaitWaitingFor(u.Submit("sign", object{"region": "skane", "height": 2160}).ID, "height >= 2160")
	u.Await(u.Submit("sign", object{"region": "skane", "height": 1080}).ID, "claimed")
}

func trySecurity(t *testing.T, p *page) {
	u, addr := unserved(t, "https")
	sh := u.Terminal(keyOnly, "USHER_CA_CERT=ca.pem")
	if _, err := devstack.NewCertificates(sh.Dir); err != nil {
		t.Fatal(err)
	}
	sh.Run(p.Take("usher serve"), "0.0.0.0", "127.0.0.1")
	awaitListener(t, addr)
	wantMention(t, sh.Run("usher whoami"), "ana", "operator")
	wantMention(t, sh.Run("curl -s --cacert ca.pem $USHER_ADDR/job"), `"status":401`)

	sh.Run("mkdir workshop; mv usher.hcl workshop; usher template push workshop --name workshop; usher template tag workshop:1 stable")
	invited := sh.Run(p.TakeBefore("invite revoke"))
	wantMention(t, invited, "0/200")
	join := "curl -s --cacert ca.pem -H 'Accept: application/json' " + pick(t, invited, `(https://\S+)`)
	wantMention(t, sh.Run(join), `"token"`)
	sh.Run(p.Take("invite revoke"), "ID", pick(t, invited, `invite revoke (\S+)`))
	wantNoMention(t, sh.Run(join), `"token"`)

	audit := sh.Run(p.Take("usher audit"))
	wantMention(t, audit, "ana", "/templates/workshop")
	wantNoMention(t, audit, "/invitations")
}

func trySupervision(t *testing.T, p *page) {
	store := teststack.Redis(t)
	u := startUsher(t, usherOptions{Redis: urlOfRedis(store)})
	u.Push("lab", map[string]string{
		"usher.hcl":      fillIn(t, oneStage, `template "test" {}`, p.Take("repair_attempts")),
		"main.nomad.hcl": taskJob{}.HCL(),
	})
	r := u.Await(u.Submit("lab", nil).ID, "claimed")
	crashTask(t, r.Output("url"))
	u.Events(r.ID).awaitNth(1, "recovered")

	if err := store.FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "the job is an orphan", func() bool { return strings.Contains(fetch(t, u.URL()+"/orphans"), r.NomadJobs[0]) })
	wantMention(t, u.Terminal(nil).Run(p.Take("usher orphans")), r.NomadJobs[0], "Stopped 1")
	u.AwaitNoJobs()
}

func tryWaitingList(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	sh := u.Terminal(nil)
	u.PushJob("workshop", taskJob{})
	u.Call(http.MethodPost, "/queue/pause", object{"template": "workshop"}).OK()
	id := u.Submit("workshop", nil).ID
	wantMention(t, sh.Replay(p.Take("queue capacity"), "REQUEST", id), "1 waiting", "Room for workshop", "position 1")

	wantMention(t, sh.Run(p.TakeBefore("queue unset")), "keep_ended")
	wantMention(t, singleSpaced(u.MustCLI("queue", "settings")), "owner_live each owner 5", "owner_weight owner team-a 3")
	sh.Run(p.Take("queue unset"))
	wantMention(t, singleSpaced(u.MustCLI("queue", "settings")), "owner_live each owner no limit")

	u.pushWeightless("leased", p.Take("lease {"))
	var lease struct {
		Idle    time.Time `json:"idle_at"`
		Expires time.Time `json:"expires_at"`
	}
	u.Call(http.MethodPost, "/job?wait=60s", object{"template": "leased"}).OK().Into(&lease)
	if between := lease.Expires.Sub(lease.Idle).Round(time.Minute); between != 8*time.Hour-30*time.Minute {
		t.Errorf("the lease is %+v", lease)
	}
}
