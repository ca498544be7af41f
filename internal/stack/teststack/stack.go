package teststack

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
)

var shared struct {
	once  sync.Once
	stack *devstack.Stack
	err   error
}

// Main runs a package's tests from TestMain, stops whatever Shared started, and exits.
func Main(m *testing.M) {
	code := m.Run()
	if shared.stack != nil {
		shared.stack.Close()
	}
	os.Exit(code)
}

// Shared returns the one stack of this test binary, started on first use.
// Tests must leave its servers running; those that stop one use Start.
func Shared(t testing.TB) *devstack.Stack {
	t.Helper()
	// The limit is for each address, and every parallel test calls from the same one.
	const manyConnections = "limits {\n  http_max_conns_per_client = 2000\n}\n"
	shared.once.Do(func() {
		options := devstack.Options{NomadConfig: manyConnections, ConsulConfig: manyConnections}
		shared.stack, shared.err = devstack.Start(context.Background(), options)
	})
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.stack
}

// Start returns a stack that is the test's own.
func Start(t testing.TB, options devstack.Options) *devstack.Stack {
	t.Helper()
	stack, err := devstack.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Nomad's log ends:\n%s", stack.NomadServer.Log(15))
		}
		stack.Close()
	})
	return stack
}

// AddClients starts more Nomad clients, all at once.
func AddClients(t testing.TB, stack *devstack.Stack, count int) []*devstack.Agent {
	t.Helper()
	clients, errs := make([]*devstack.Agent, count), make([]error, count)
	var starting sync.WaitGroup
	for i := range count {
		starting.Go(func() { clients[i], errs[i] = stack.AddClient(t.Context(), devstack.ClientOptions{}) })
	}
	starting.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	return clients
}

// Ports reserves nine loopback ports until the test ends.
func Ports(t testing.TB) *devstack.Ports {
	t.Helper()
	ports, err := devstack.ReservePorts()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ports.Release)
	return ports
}
