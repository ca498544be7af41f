package gateway

import (
	"fmt"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

func TestATCPRouteRelaysBothWaysToTheEnd(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{Ports: freePorts(t, 1)})
	conn := connect(t, g.open(call("env", "tcp", "", echo(t, "a")))["port"])
	fmt.Fprintln(conn, "hello")
	_ = conn.CloseWrite()
	if got := string(must(io.ReadAll(conn))); got != "a:hello\nbye\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPromotionCutsOffTheOldPrimaryAndReleaseEveryone(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{Ports: freePorts(t, 2)})
	a, b := echo(t, "a"), echo(t, "b")
	port := g.open(call("env", "tcp", "primary", a, b))["port"]
	old := connect(t, port)
	if got := say(old, "1"); got != "a:1" {
		t.Fatalf("got %q", got)
	}
	if after := g.open(call("env", "tcp", "primary", b))["port"]; after != port {
		t.Fatalf("the port changed from %v to %v", port, after)
	}
	wantEnded(t, old)
	current := connect(t, port)
	if got := say(current, "2"); got != "b:2" {
		t.Fatalf("got %q", got)
	}
	g.destroy("env")
	wantEnded(t, current)
	// A Redis that another test is just starting has a copy of the socket until its program runs.
	teststack.Eventually(t, "the port is closed", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}

func TestNoPortIsGivenOutTwiceAndNoneFreeIsPending(t *testing.T) {
	t.Parallel()
	client, options := teststack.Redis(t), Options{Ports: freePorts(t, 4)}
	replicas := []replica{start(t, client, options), start(t, client, options)}
	results := make([]stages.Result, 10)
	address := echo(t, "a")
	var applying sync.WaitGroup
	for i := range results {
		applying.Go(func() { results[i] = replicas[i%2].apply(call(fmt.Sprint(i), "tcp", "", address)) })
	}
	applying.Wait()
	holders, waiting := map[any]int{}, 0
	for i, result := range results {
		if result.Status == stages.Done {
			if other, taken := holders[result.Outputs["port"]]; taken {
				t.Errorf("%d and %d have the same port", i, other)
			}
			holders[result.Outputs["port"]] = i
		} else if waiting = i; result.Failure.Class != failure.Pending || result.Failure.Reason != noPort {
			t.Errorf("got %+v", result.Failure)
		}
	}
	if len(holders) != 4 {
		t.Fatalf("%d routes have a port, want 4", len(holders))
	}
	replicas[0].destroy(fmt.Sprint(holders[options.Ports.Low]))
	teststack.Eventually(t, "a waiting route gets the freed port", func() bool {
		return replicas[1].apply(call(fmt.Sprint(waiting), "tcp", "", address)).Outputs["port"] == options.Ports.Low
	})
}

func TestAPortThatAnotherProgramHoldsIsPassedOver(t *testing.T) {
	t.Parallel()
	ports := freePorts(t, 2)
	defer must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", ports.Low))).Close()
	g := start(t, teststack.Redis(t), Options{Ports: ports})
	if port := g.open(call("first", "tcp", "", echo(t, "a")))["port"]; port != ports.High {
		t.Errorf("got port %v, want %d", port, ports.High)
	}
	if result := g.apply(call("second", "tcp", "", echo(t, "b"))); result.Failure == nil || result.Failure.Reason != noPort {
		t.Errorf("got %+v", result)
	}
}

func TestAReplicaOnTheSameHostTakesOverAPort(t *testing.T) {
	t.Parallel()
	client, options := teststack.Redis(t), Options{Ports: freePorts(t, 1)}
	first := start(t, client, options)
	port := first.open(call("env", "tcp", "", echo(t, "a")))["port"]
	start(t, client, options)
	first.stop()
	teststack.Eventually(t, "the second replica answers", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return false
		}
		defer conn.Close()
		return say(conn, "hello") == "a:hello"
	})
}
