package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func deployFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "deploy", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var ownNamespace = &nomad.QueryOptions{Namespace: "usher"}

// deployment is the job in deploy/, on a stack with ACLs.
type deployment struct {
	*testing.T
	stack *devstack.Stack
	job   *nomad.Job
}

func (d *deployment) must(_ any, err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// deploy follows the manual: its commands for Nomad and Consul, and its user for Redis.
func deploy(t *testing.T) *deployment {
	user := fillIn(t, readPage(t, "docs/reference/durability.md").Take("user usher"), "PASSWORD", "sesame")
	d := &deployment{T: t, stack: teststack.Start(t, devstack.Options{
		ACL: true, Redis: devstack.RedisOptions{Config: []string{deployFile(t, "redis.conf"), user}},
	})}
	files := map[string]string{}
	for _, name := range []string{"nomad-policy.hcl", "consul-policy.hcl", "usher.nomad.hcl"} {
		files["deploy/"+name] = deployFile(t, name)
	}
	balancer := &replica{URL: "http://" + teststack.Ports(t).Addr(0)} // nothing calls it
	admin := &installation{Name: "usher", Stack: d.stack, t: t, via: balancer}
	sh, p := admin.Terminal(files, "NOMAD_VAR_driver=raw_exec", "NOMAD_VAR_command="+usherBinary), readPage(t, "docs/reference/operations.md")

	tokens := sh.Run(p.TakeBefore("nomad var put"))
	sh.Run(p.Take("nomad var put"),
		"redis://…", "redis://usher:sesame@"+d.stack.RedisServer.Addr,
		"JWT_SECRET=…", "JWT_SECRET='"+jwtSecret+"'",
		"NOMAD_ADDR=…", "NOMAD_ADDR="+d.stack.NomadAddr,
		"NOMAD_TOKEN=…", "NOMAD_TOKEN="+pick(t, tokens, `Secret ID += (\S+)`),
		"HTTP_ADDR=…", "HTTP_ADDR="+d.stack.ConsulAddr,
		"HTTP_TOKEN=…", "HTTP_TOKEN="+pick(t, tokens, `SecretID: +(\S+)`),
		"https://usher.example.com", balancer.URL)
	var err error
	d.job, _, err = d.stack.Nomad().Jobs().Info("usher", ownNamespace)
	d.must(nil, err)
	return d
}

// roll replaces both replicas, and waits until Nomad calls that a success.
func (d *deployment) roll(release string) {
	d.job.Meta = map[string]string{"release": release}
	registered, _, err := d.stack.Nomad().Jobs().Register(d.job, nil)
	d.must(nil, err)
	teststack.Eventually(d, "release "+release+" is deployed", func() bool {
		latest, _, err := d.stack.Nomad().Jobs().LatestDeployment("usher", ownNamespace)
		return err == nil && latest != nil && latest.JobSpecModifyIndex == registered.JobModifyIndex && latest.Status == "successful"
	})
}

// passing lists the replicas as a load balancer would.
func (d *deployment) passing() []*consul.ServiceEntry {
	entries, _, _ := d.stack.Consul().Health().Service("usher", "", true, nil)
	return entries
}

func (d *deployment) healthy() (urls []string) {
	for _, entry := range d.passing() {
		urls = append(urls, fmt.Sprintf("http://%s:%d", entry.Service.Address, entry.Service.Port))
	}
	return urls
}

// healthyIDs tells the replicas apart, as their addresses cannot: a new one may get an old one's port.
func (d *deployment) healthyIDs() (ids []string) {
	for _, entry := range d.passing() {
		ids = append(ids, entry.Service.ID)
	}
	return ids
}

func (d *deployment) client() *installation {
	return &installation{Name: "usher", Stack: d.stack, t: d.T, token: operatorToken(), via: &replica{URL: d.healthy()[0]}}
}

// load posts requests until ctx ends, and at most a thousand. It repeats none,
// so any call that fails is an error.
func (d *deployment) load(ctx context.Context) (ids []string) {
	for i := 0; ctx.Err() == nil && i < 1000; i++ {
		template := map[bool]string{true: "web", false: "light"}[i%40 == 0]
		urls := d.healthy()
		if len(urls) == 0 {
			d.Error("no replica is healthy")
			break
		}
		answer, err := send(d.Context(), http.MethodPost, urls[i%len(urls)]+"/job", object{"template": template}, "Authorization", "Bearer "+operatorToken())
		if err != nil || answer.Status != http.StatusAccepted {
			d.Errorf("POST %d answered %d %s: %v", i, answer.Status, answer.Body, err)
			break
		}
		ids = append(ids, filepath.Base(answer.Header.Get("Location")))
		time.Sleep(100 * time.Millisecond) // the pace of the load
	}
	return ids
}

func TestDeployedJobLosesNoRequestInARollingUpdate(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	u := d.client()
	u.MustCLI("doctor")
	u.PushJob("web", taskJob{Args: []string{"-say", "hello"}})
	pushStages(u, "light", `stage "secret" "key" {}`)
	before := d.healthyIDs()

	ctx, stop := context.WithCancel(t.Context())
	var ids []string
	var loading sync.WaitGroup
	loading.Go(func() { ids = d.load(ctx) })
	defer loading.Wait()
	defer stop()
	d.roll("2")
	stop()
	loading.Wait()
	if after := d.healthyIDs(); len(after) != 2 || slices.Contains(before, after[0]) || slices.Contains(before, after[1]) {
		t.Fatalf("the replicas were %v and are %v", before, after)
	}

	u = d.client()
	for _, id := range ids {
		if r := u.Await(id, "claimed"); r.Epoch != 1 {
			t.Errorf("a request started over: %s", r)
		}
	}
	t.Logf("%d requests were posted during the update", len(ids))

	// The rights that a start does not need: logs, repair and removal.
	web := u.Get(ids[0])
	wantMention(t, u.MustCLI("logs", web.ID), "hello")
	events := u.Events(web.ID)
	fetch(t, web.Output("url")+"/sick")
	events.awaitNth(1, "recovered")
	wantEveryMetric(t, u.Call(http.MethodGet, "/metrics", nil).OK().Body)
	for _, id := range ids {
		u.Cancel(id)
	}
	u.AwaitNoJobs()
}

// wantEveryMetric checks the names that the alerts and the dashboard use.
func wantEveryMetric(t *testing.T, served string) {
	used := regexp.MustCompile(`(usher|process)_[a-z_]+`).FindAllString(deployFile(t, "alerts.yml")+deployFile(t, "grafana-dashboard.json"), -1)
	slices.Sort(used)
	for _, name := range slices.Compact(used) {
		if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(served) {
			t.Errorf("deploy/ uses the metric %s, which is not served", name)
		}
	}
}
