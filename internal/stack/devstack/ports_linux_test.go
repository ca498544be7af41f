package devstack

import (
	"net"
	"testing"
)

func TestAPortIsFreedThoughACopyOfItsSocketIsOpen(t *testing.T) {
	ports, err := ReservePorts()
	if err != nil {
		t.Fatal(err)
	}
	defer ports.Release()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: ports.First})
	if err != nil {
		t.Fatal(err)
	}
	inherited, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer inherited.Close()
	if stopListening(listener); !ports.free() {
		t.Error("the copy still holds the port")
	}
}
