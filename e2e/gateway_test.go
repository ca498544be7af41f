package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

// gatewayAt is the address of one replica's gateway. Calls go straight to it,
// with the route's name as their Host, as they would by wildcard DNS.
type gatewayAt string

// addGateways starts replicas that have the gateway on, with so many TCP ports.
func (u *installation) addGateways(replicas, tcpPorts int) (gateways []gatewayAt) {
	u.t.Helper()
	ports := teststack.Ports(u.t)
	for i := range replicas {
		u.AddReplica("--gateway-listen", ports.Addr(i), "--gateway-domain", "localhost",
			"--gateway-ports", fmt.Sprintf("%d-%d", ports.Last-tcpPorts+1, ports.Last))
		gateways = append(gateways, gatewayAt("http://"+ports.Addr(i)))
	}
	return gateways
}

// get returns the page, or the status or error that stands in its place.
func (g gatewayAt) get(t testing.TB, route, path string) string {
	answer, err := send(t.Context(), "GET", string(g)+path, nil, "Host", route)
	if err != nil || answer.Status != http.StatusOK {
		return fmt.Sprint(answer.Status, err)
	}
	return answer.Body
}

func dialRoute(t testing.TB, address string) (net.Conn, error) {
	conn, err := net.Dial("tcp", strings.Replace(address, "localhost", "127.0.0.1", 1))
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
		err = conn.SetDeadline(time.Now().Add(teststack.Patience))
	}
	return conn, err
}

// getOverTCP fetches a page through a TCP route, and leaves the connection open.
func getOverTCP(t testing.TB, address, path string) (string, net.Conn) {
	conn, err := dialRoute(t, address)
	if err != nil {
		return err.Error(), nil
	}
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: task\r\n\r\n", path)
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error(), nil
	}
	body, _ := io.ReadAll(answer.Body)
	return string(body), conn
}

// routed is a template with an HTTP and a TCP route to one job.
func routed(job taskJob, mode string, blocks ...string) map[string]string {
	return map[string]string{"main.nomad.hcl": job.HCL(), "usher.hcl": fmt.Sprintf(`template "routed" {}

stage "job" "main" {
  file = "main.nomad.hcl"
}

stage "route" "web" {
  to   = stage.main.services.http
  mode = %[1]q
}

stage "route" "raw" {
  to       = stage.main.services.http
  protocol = "tcp"
  mode     = %[1]q
}

output "web" {
  value = stage.web.address
}

output "raw" {
  value = stage.raw.address
}
`, mode) + strings.Join(blocks, "\n")}
}

// listeningModule is a kind of stage that notes its news, as "STAGE TYPE".
type listeningModule struct {
	idleModule
	heard *sync.Map
}

func (listeningModule) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "listening"}, nil
}

func (m listeningModule) Notify(_ context.Context, _ stages.Call, event stages.Event) (stages.Reaction, error) {
	m.heard.Store(event.From+" "+event.Type, true)
	return stages.Reaction{}, nil
}

func (u *installation) addListeningModule() *sync.Map {
	u.t.Helper()
	module, secret := listeningModule{heard: &sync.Map{}}, rand.Text()+rand.Text()
	server := httptest.NewServer(stages.Handler(module, stages.HandlerOptions{Secrets: []string{secret}}))
	u.t.Cleanup(server.Close)
	u.Call("POST", "/modules", object{"url": server.URL, "secret": secret}).OK()
	return module.heard
}

const allocationPath = "/env/NOMAD_ALLOC_ID"

func TestHTTPWebsocketAndTCPPassTheGatewayFollowAMoveAndCloseOnRelease(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	gateways := u.addGateways(2, 2)
	u.Push("routed", routed(taskJob{}, "balance"))
	r := u.Await(u.Submit("routed", nil).ID, "claimed")
	web, raw := r.Output("web"), r.Output("raw")
	answersFrom := func(allocation string) bool {
		overTCP, _ := getOverTCP(t, raw, allocationPath)
		return overTCP == allocation && gateways[0].get(t, web, allocationPath) == allocation && gateways[1].get(t, web, allocationPath) == allocation
	}
	first := u.Allocations(r)[0].ID
	if !answersFrom(first) {
		t.Fatalf("not every route of %s answers from its allocation", r)
	}

	stop := "/v1/allocation/" + first + "/stop"
	call(t, "POST", u.Stack.NomadAddr+stop, nil).OK()
	teststack.Eventually(t, "the same addresses answer from the new allocation", func() bool {
		moved := u.Allocations(r)
		return len(moved) == 1 && moved[0].ID != first && answersFrom(moved[0].ID)
	})

	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, string(gateways[1])+"/echo", &websocket.DialOptions{Host: web})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.CloseNow() }()
	_ = socket.Write(ctx, websocket.MessageText, []byte("hello"))
	if _, echoed, err := socket.Read(ctx); string(echoed) != "hello" {
		t.Fatalf("the websocket gave %q, %v", echoed, err)
	}
	_, open := getOverTCP(t, raw, "/")

	u.Release(r.ID)
	if _, _, err := socket.Read(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("the websocket stayed open: %v", err)
	}
	if _, err := io.ReadAll(open); err != nil {
		t.Errorf("the TCP connection stayed open: %v", err)
	}
	teststack.Eventually(t, "the addresses are closed", func() bool {
		_, err := dialRoute(t, raw)
		return err != nil && strings.HasPrefix(gateways[0].get(t, web, "/"), "404") && strings.HasPrefix(gateways[1].get(t, web, "/"), "404")
	})
}

func TestWithThePrimaryKilledTheSameAddressAnswersFromTheStandby(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	gateway := u.addGateways(1, 2)[0]
	heard := u.addListeningModule()
	u.Push("routed", routed(taskJob{Count: 2}, "primary", "stage \"listening\" \"client\" {\n  after = [stage.web]\n}"))
	r := u.Await(u.Submit("routed", nil).ID, "claimed")
	web, raw := r.Output("web"), r.Output("raw")
	primary := gateway.get(t, web, allocationPath)
	var standby string
	for _, allocation := range u.Allocations(r) {
		if allocation.ID != primary {
			standby = allocation.ID
		}
		if got := gateway.get(t, web, allocationPath); got != primary || len(got) != len(allocation.ID) {
			t.Fatalf("answered by %q and by %q, want one primary", primary, got)
		}
	}

	events := u.Events(r.ID)
	gateway.get(t, web, "/exit?code=1")
	teststack.Eventually(t, "the standby answers on both routes", func() bool {
		overTCP, _ := getOverTCP(t, raw, allocationPath)
		return overTCP == standby && gateway.get(t, web, allocationPath) == standby
	})
	events.Await("the promotion", func(e event) bool { return strings.Contains(e.Text, "promoted the standby") })
	teststack.Eventually(t, "the connected stage is told", func() bool { _, told := heard.Load("web changed"); return told })
	if after := u.Get(r.ID); after.State != "claimed" || after.Output("web") != web || after.Output("raw") != raw {
		t.Errorf("the request changed from %s to %s", r, after)
	}
}

func TestARouteBalancesAndItsTrafficKeepsTheLeaseAlive(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	gateway := u.addGateways(1, 2)[0]
	u.Push("routed", routed(taskJob{Count: 2}, "balance", "lease {\n  idle = \"1h\"\n}"))
	r := u.Await(u.Submit("routed", nil).ID, "claimed")
	idleAt := func() time.Time {
		var lease struct {
			IdleAt time.Time `json:"idle_at"`
		}
		u.Call("GET", "/job/"+r.ID, nil).Into(&lease)
		return lease.IdleAt
	}
	before := idleAt()
	answers := []string{gateway.get(t, r.Output("web"), allocationPath), gateway.get(t, r.Output("web"), allocationPath)}
	for _, allocation := range u.Allocations(r) {
		if !slices.Contains(answers, allocation.ID) {
			t.Errorf("two calls were answered by %v, and none by %s", answers, allocation.ID)
		}
	}
	teststack.Eventually(t, "the idle timer restarts", func() bool {
		gateway.get(t, r.Output("web"), "/")
		return idleAt().Sub(before) > 2*time.Second
	})
}

func TestARequestIsPendingWhileNoPortIsFree(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	u.addGateways(2, 1)
	u.Push("routed", routed(taskJob{}, "balance"))
	first := u.Await(u.Submit("routed", nil).ID, "claimed")
	second := u.AwaitThat(u.Submit("routed", nil).ID, "wait for a port", func(r request) bool {
		return r.State == "pending" && strings.Contains(r.Reason, "no port")
	})
	u.Cancel(first.ID)
	second = u.Await(second.ID, "claimed")
	teststack.Eventually(t, "the port leads to its new holder", func() bool {
		got, _ := getOverTCP(t, first.Output("raw"), allocationPath)
		return got == u.Allocations(second)[0].ID
	})
}

func TestARouteToAnythingButTheRequestsOwnAllocationsFails(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	u.addGateways(1, 1)
	u.Push("astray", map[string]string{"main.nomad.hcl": taskJob{}.HCL(), "usher.hcl": oneStage + `
input "address" {}

stage "route" "astray" {
  to = merge(stage.main.services.http, { address = input.address })
}
`})
	r := u.Await(u.Submit("astray", object{"address": u.Replicas[0].Addr}).ID, "failed")
	if !strings.Contains(r.Failure.Detail, "own allocations") {
		t.Errorf("got %+v", r.Failure)
	}
}

func TestNoCallFailsInARollingChange(t *testing.T) {
	t.Parallel()
	t.Run("of two instances", func(t *testing.T) { changeUnderCalls(t, 2) })
	t.Run("of the only instance", func(t *testing.T) { changeUnderCalls(t, 1) })
}

func changeUnderCalls(t *testing.T, count int) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	gateways := u.addGateways(count, 1)
	job := taskJob{Name: "main", Count: count, Vars: []string{"version"}, Args: []string{"-boot", "3s"}, Group: `
shutdown_delay = "10s"
update {
  min_healthy_time = "1s"
}`}
	u.Push("rolling", stageFiles(`
input "version" { default = "old" }
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { version = input.version }
}
stage "route" "web" { to = stage.main.services.http }
output "web" { value = stage.web.address }`, job))
	r := u.Await(u.Submit("rolling", nil).ID, "claimed")
	web := r.Output("web")

	flowing, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	var answeredBy sync.Map
	for _, gateway := range gateways {
		callers.Go(func() {
			for ; flowing.Err() == nil; time.Sleep(25 * time.Millisecond) {
				answer, err := send(t.Context(), "POST", string(gateway)+allocationPath, "a body", "Host", web)
				if err != nil || answer.Status != http.StatusOK {
					t.Errorf("a call got %d %q, %v", answer.Status, answer.Body, err)
					return
				}
				answeredBy.Store(answer.Body, time.Now())
			}
		})
	}
	awaitCalls := func() {
		for _, allocation := range u.Allocations(r) {
			teststack.Eventually(t, "each instance gets calls", func() bool { _, found := answeredBy.Load(allocation.ID); return found })
		}
	}
	awaitCalls()
	old := u.Allocations(r)
	r = changeTo(u, r.ID, object{"inputs": object{"version": "new"}}, "applied")
	awaitCalls()
	for _, allocation := range old {
		var ended struct {
			TaskStates map[string]struct{ FinishedAt time.Time }
		}
		call(t, "GET", u.Stack.NomadAddr+"/v1/allocation/"+allocation.ID, nil).Into(&ended)
		last, _ := answeredBy.Load(allocation.ID)
		if rest := ended.TaskStates["main"].FinishedAt.Sub(last.(time.Time)); rest < 250*time.Millisecond {
			t.Errorf("an old instance got a call %s before its end, so it did not leave the route in its shutdown_delay", rest)
		}
	}
}
