package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: usher, static_configs: [{targets: [%q]}]}
  - {job_name: nomad, metrics_path: /v1/metrics, params: {format: [prometheus]}, static_configs: [{targets: [%q]}]}
`

func TestPrometheusTakesTheRulesAndAnswersTheAutoscaler(t *testing.T) {
	tools, _ := filepath.Abs("../.tools/prometheus/usr/bin")
	rules, _ := filepath.Abs("../deploy/alerts.yml")
	if output, err := exec.Command(filepath.Join(tools, "promtool"), "check", "rules", rules).CombinedOutput(); err != nil {
		t.Fatalf("promtool, which `scripts/tools.sh prometheus` fetches: %v\n%s", err, output)
	}
	stack := teststack.Start(t, devstack.Options{CPU: 10_000, MemoryMB: 16_000, NoConsul: true, NomadConfig: `
		telemetry {
		  prometheus_metrics   = true
		  publish_node_metrics = true
		}`})
	u := startUsher(t, usherOptions{Stack: stack})
	u.PushJob("big", taskJob{CPU: 3000, MemoryMB: 12_000, Provider: "nomad"})
	u.MustCLI("team", "set", "capped", "--member", "ana", "--limit", "memory_mb=24000")
	first := u.Await(u.Post(object{"template": "big", "owner": "ana"}).ID, "claimed")
	for _, owner := range []string{"ana", "ana", "ana", "bob", "bob"} { // Two of ana's wait for her limit.
		u.Post(object{"template": "big", "owner": owner})
	}
	u.Post(object{"template": "big", "owner": "bob", "after": []string{first.ID}})

	addr := teststack.Ports(t).Addr(0)
	dir := writeFiles(t, map[string]string{"prometheus.yml": fmt.Sprintf(prometheusConfig, rules, u.Replicas[0].Addr, strings.TrimPrefix(stack.NomadAddr, "http://"))})
	prometheus, err := devstack.StartProcess(devstack.Command{
		Path: filepath.Join(tools, "prometheus"), Args: []string{"--web.listen-address", addr, "--config.file", "prometheus.yml", "--storage.tsdb.path", "data"},
		Dir: dir, Log: filepath.Join(dir, "log"),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer prometheus.Close()
	await := func(query, value string) {
		teststack.Eventually(t, query+" is "+value, func() bool {
			answer, err := send(t.Context(), http.MethodGet, "http://"+addr+"/api/v1/query?query="+url.QueryEscape(query), nil)
			return err == nil && strings.Contains(answer.Body, `,"`+value+`"]}]`)
		})
	}
	await(`usher_waiting_memory_mb{node_pool="default"}`, "36000")
	queries := regexp.MustCompile(`(?s)<<-QUERY\n(.*?)QUERY`).FindAllStringSubmatch(deployFile(t, "autoscaler.hcl"), -1)
	await(queries[0][1], "3") // 48,000 MB
	await(queries[1][1], "2") // 12,000 MHz
	await(`ALERTS{alertname="UsherShortOfRoom", node_pool="default"}`, "1")
	if loaded := fetch(t, "http://"+addr+"/api/v1/rules"); strings.Contains(loaded, `"health":"err"`) {
		t.Errorf("a rule fails: %s", loaded)
	}
}
