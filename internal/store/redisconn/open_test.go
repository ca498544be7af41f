package redisconn_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/store/redisconn"
)

func init() { redisconn.LogTo(slog.New(slog.DiscardHandler)) }

func open(t *testing.T, url string) redis.UniversalClient {
	t.Helper()
	client, err := redisconn.Open(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestABadURLNamesItsFaultButNotItsPassword(t *testing.T) {
	for raw, want := range map[string]string{
		"localhost:6379":                                   "expected redis://HOST:PORT",
		"http://user:hunter2@localhost":                    "expected redis://HOST:PORT",
		"redis://:hunter2/x@localhost":                     "percent-encoded",
		"redis://:hunter2%@localhost":                      "%25",
		"redis://:hunter2@localhost:port":                  `"localhost:port" is not HOST:PORT`,
		"redis://":                                         `"" is not HOST:PORT`,
		"redis://a,b":                                      "several hosts need",
		"redis://a/first":                                  `database "first"`,
		"redis+cluster://a,b/2":                            "only database 0",
		"redis+sentinel://a?sentinel_password=hunter2":     "name the master",
		"redis+sentinel://a/m?sentinel_password=x@hunter2": "percent-encoded",
		"redis://a?tls_ca=ca.pem":                          "begin the URL with rediss",
		"rediss://a?tls_ca=absent.pem":                     "absent.pem",
		"rediss://a?tls_cert=cert.pem":                     "both tls_cert and tls_key",
		"redis://a?timeout=2":                              "not a duration",
		"redis://a?pool=3":                                 "pool: no such option",
	} {
		_, err := redisconn.Open(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", raw, err, want)
		}
	}
}

func TestTLSWithAClientCertificateAndAnACLUser(t *testing.T) {
	t.Parallel()
	certificates, err := devstack.NewCertificates(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	ports := teststack.Ports(t)
	const password = "p@ss/w?rd%"
	teststack.RedisServer(t, devstack.RedisOptions{Config: []string{
		fmt.Sprint("tls-port ", ports.First), "tls-ca-cert-file " + certificates.CAFile,
		"tls-cert-file " + certificates.CertFile, "tls-key-file " + certificates.KeyFile,
		"user default off", "user usher on >" + password + " ~{usher}:* +@all",
	}})
	server := fmt.Sprintf("rediss://usher:%s@%s/3", url.QueryEscape(password), ports.Addr(0))
	trust, identity := "tls_ca="+certificates.CAFile, "tls_cert="+certificates.CertFile+"&tls_key="+certificates.KeyFile

	client := open(t, server+"?"+trust+"&"+identity)
	if info, err := client.ClientInfo(t.Context()).Result(); err != nil || info.User != "usher" || info.DB != 3 {
		t.Fatalf("connected as %+v (error %v)", info, err)
	}
	for _, incomplete := range []string{trust, identity} {
		if open(t, server+"?"+incomplete).Ping(t.Context()).Err() == nil {
			t.Errorf("connected with only %s", incomplete)
		}
	}
}

func TestCallsFailWhileRedisIsFrozenOrAwayAndWorkOnceItIsBack(t *testing.T) {
	t.Parallel()
	server := teststack.RedisServer(t, devstack.RedisOptions{})
	client := open(t, "redis://"+server.Addr+"?timeout=500ms")
	works := func() bool { return client.Ping(context.Background()).Err() == nil }
	teststack.Eventually(t, "the first call works", works)

	server.Signal(syscall.SIGSTOP)
	if works() {
		t.Error("a frozen server answered")
	}
	server.Kill()
	if works() {
		t.Error("a dead server answered")
	}
	if err := server.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "calls work again", works)
}

// A frozen primary is the harder case: it closes no connection.
func TestAClientFindsTheSuccessorOfAFrozenPrimary(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *teststack.RedisGroup{"Sentinel": teststack.Sentinel, "Cluster": teststack.Cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := start(t)
			client := open(t, group.URL+"?timeout=500ms")
			teststack.Eventually(t, "a write is accepted", func() bool { return client.Set(t.Context(), "key", "before", 0).Err() == nil })

			group.Primary().Signal(syscall.SIGSTOP)
			teststack.Eventually(t, "the successor has the key and takes writes", func() bool {
				return client.SetXX(t.Context(), "key", "after", 0).Val()
			})
		})
	}
}
