package doctor_test

import (
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/server/doctor"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/store/redisconn"
)

func init() { redisconn.LogTo(slog.New(slog.DiscardHandler)) }

// expect checks that the findings that are not ok are just those wanted, each
// written as "LEVEL CHECK: part of the detail".
func expect(t *testing.T, findings []doctor.Finding, wanted ...string) {
	t.Helper()
	var troubles []doctor.Finding
	for _, finding := range findings {
		if finding.Level != doctor.OK {
			troubles = append(troubles, finding)
		}
	}
	if len(findings) == 0 || len(troubles) != len(wanted) {
		t.Fatalf("found %+v\nwant %q", findings, wanted)
	}
	for i, trouble := range troubles {
		heading, detail, _ := strings.Cut(wanted[i], ": ")
		if string(trouble.Level)+" "+trouble.Check != heading || !strings.Contains(trouble.Detail, detail) || trouble.Advice == "" {
			t.Errorf("found %+v\nwant %q, with advice", trouble, wanted[i])
		}
	}
}

func optionsFor(t *testing.T, redisURL string) doctor.Options {
	t.Helper()
	client, err := redisconn.Open(redisURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return doctor.Options{Redis: client, Prefix: "{usher}:"}
}

func stackOptions(t *testing.T, stack *devstack.Stack) doctor.Options {
	options := optionsFor(t, stack.RedisURL)
	options.Nomad, options.Consul = stack.NomadConfig(), stack.ConsulConfig()
	return options
}

func TestRedisSettingsThatLoseRequestsAreNamed(t *testing.T) {
	const user = "user usher on >pw "
	for name, test := range map[string]struct {
		config   string
		replicas int
		want     []string
	}{
		"sound":          {},
		"eviction":       {config: "maxmemory-policy allkeys-lru", want: []string{"warn redis memory: allkeys-lru"}},
		"no log":         {config: "appendonly no", want: []string{"warn redis persistence: appendonly is off"}},
		"no sync":        {config: "appendfsync no", want: []string{"warn redis persistence: appendfsync is no"}},
		"no replica":     {replicas: 1, want: []string{"fail redis replication: no request can be accepted"}},
		"advised rights": {config: user + "~{usher}:* &{usher}:* +@all -@dangerous +info +config|get"},
		"no channels":    {config: user + "~* resetchannels +@all", want: []string{"fail redis rights: PUBLISH, SUBSCRIBE"}},
		"other keys":     {config: user + "~other:* &* +@all", want: []string{"fail redis rights: {usher}:"}},
		"cluster node":   {config: "cluster-enabled yes", want: []string{"fail redis rights: part of a Cluster"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := teststack.RedisServer(t, devstack.RedisOptions{Durable: true, Config: []string{test.config}})
			url := "redis://" + server.Addr
			if strings.HasPrefix(test.config, user) {
				url = "redis://usher:pw@" + server.Addr
			}
			options := optionsFor(t, url)
			options.Replicas = test.replicas
			expect(t, doctor.ExamineRedis(t.Context(), options), test.want...)
		})
	}
}

func TestAReplicaThatNobodyWaitsForDrawsAWarning(t *testing.T) {
	primary := teststack.RedisServer(t, devstack.RedisOptions{Durable: true})
	host, port, _ := net.SplitHostPort(primary.Addr)
	teststack.RedisServer(t, devstack.RedisOptions{Config: []string{"replicaof " + host + " " + port}})
	options := optionsFor(t, "redis://"+primary.Addr)
	teststack.Eventually(t, "the replica connects", func() bool {
		return strings.Contains(options.Redis.Info(t.Context()).Val(), "connected_slaves:1")
	})
	expect(t, doctor.ExamineRedis(t.Context(), options), "warn redis replication: a failover can lose")
	options.Replicas = 1
	expect(t, doctor.ExamineRedis(t.Context(), options))
}

func TestAbsentServersAreNamed(t *testing.T) {
	closed := teststack.Ports(t).Addr(0)
	options := optionsFor(t, "redis://"+closed)
	options.Nomad, options.Consul = &nomad.Config{Address: "http://" + closed}, &consul.Config{Address: closed}
	report := doctor.Examine(t.Context(), options)
	expect(t, report.Findings, "fail redis: "+closed, "fail nomad: "+closed, "warn consul: "+closed)
	if report.Healthy {
		t.Error("the report says healthy")
	}
}

func TestANomadTooNewForItsConsulIsExplained(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{NewNomad: true, Redis: devstack.RedisOptions{Durable: true}})
	expect(t, doctor.Examine(t.Context(), stackOptions(t, stack)).Findings, "warn consul services: >= 1.8.0")
}

func TestAnEventStreamThatDoesNotOpenIsNamed(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{Redis: devstack.RedisOptions{Durable: true}})
	options, proxy := stackOptions(t, stack), teststack.Proxy(t, stack.NomadAddr)
	options.Nomad.Address = proxy.URL
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/v1/event/stream" {
			http.Error(w, "EventBroker not configured", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	})
	expect(t, doctor.Examine(t.Context(), options).Findings, "fail nomad events: EventBroker")
}

func TestMissingRightsAreNamedAndTheAdvisedOnesSuffice(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{ACL: true, TLS: true, Redis: devstack.RedisOptions{Durable: true}})
	options := stackOptions(t, stack)

	options.Nomad.SecretID = nomadToken(t, stack, "reader", `namespace "default" { policy = "read" }`)
	options.Consul.Token = consulToken(t, stack, "services", `service_prefix "" { policy = "read" }`)
	expect(t, doctor.Examine(t.Context(), options).Findings,
		"fail nomad rights: lacks submit-job, node:read", "fail consul rights: would look absent")

	options.Nomad.SecretID = nomadToken(t, stack, "usher", "namespace \"default\" { policy = \"write\" }\nnode { policy = \"read\" }")
	options.Consul.Token = consulToken(t, stack, "usher", "service_prefix \"\" { policy = \"read\" }\nnode_prefix \"\" { policy = \"read\" }")
	expect(t, doctor.Examine(t.Context(), options).Findings)

	options.Nomad.SecretID, options.Nomad.Namespace = stack.Token, "misspelt"
	expect(t, doctor.Examine(t.Context(), options).Findings, `fail nomad rights: no namespace "misspelt"`)

	if jobs, _, err := stack.Nomad().Jobs().List(nil); err != nil || len(jobs) != 0 {
		t.Errorf("the checks left %d jobs (error %v)", len(jobs), err)
	}
}

func nomadToken(t *testing.T, stack *devstack.Stack, name, rules string) string {
	t.Helper()
	if _, err := stack.Nomad().ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil); err != nil {
		t.Fatal(err)
	}
	token, _, err := stack.Nomad().ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{name}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return token.SecretID
}

func consulToken(t *testing.T, stack *devstack.Stack, name, rules string) string {
	t.Helper()
	// A new Consul spends its first moments in the legacy ACL mode, which has no policies.
	teststack.Eventually(t, "Consul takes a policy", func() bool {
		_, _, err := stack.Consul().ACL().PolicyCreate(&consul.ACLPolicy{Name: name, Rules: rules}, nil)
		return err == nil
	})
	token, _, err := stack.Consul().ACL().TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{Name: name}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return token.SecretID
}
