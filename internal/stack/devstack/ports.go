package devstack

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Ports is a run of free loopback ports that no other stack on this machine
// takes until Release, even while nothing listens on them.
//
// The port just below the run is held open as a lock, so the kernel releases
// it if this process dies. All runs lie below the ephemeral range: otherwise an
// outgoing connection could take a server's port while the server restarts.
type Ports struct {
	First, Last int
	lock        net.Listener
}

// ReservePorts reserves nine ports for servers to listen on.
func ReservePorts() (*Ports, error) { return reserve(12000, 20000, 10) }

// reserveDynamicPorts reserves the ports that one Nomad client gives its tasks.
func reserveDynamicPorts() (*Ports, error) { return reserve(20000, 32500, 500) }

func reserve(low, high, size int) (*Ports, error) {
	for _, block := range rand.Perm((high - low) / size) {
		base := low + block*size
		lock, err := net.Listen("tcp", loopback(base))
		if err != nil {
			continue
		}
		ports := &Ports{First: base + 1, Last: base + size - 1, lock: lock}
		if ports.free() {
			return ports, nil
		}
		ports.Release()
	}
	return nil, fmt.Errorf("no %d free loopback ports in a row between %d and %d", size, low, high)
}

func (p *Ports) free() bool {
	for port := p.First; port <= p.Last; port++ {
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return false
		}
		stopListening(listener.(*net.TCPListener))
	}
	return true
}

// stopListening frees a port at once. A close alone may not: a child process that is
// being started has a copy of every socket until its program runs.
func stopListening(listener *net.TCPListener) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = listener.Close()
}

// Addr is the HOST:PORT of the port at an offset from the first.
func (p *Ports) Addr(offset int) string { return loopback(p.First + offset) }

// Release gives the ports up.
func (p *Ports) Release() { _ = p.lock.Close() }

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
