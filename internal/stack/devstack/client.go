package devstack

import (
	"context"
	"fmt"
)

// ClientOptions describes one Nomad client. Its size is only what it tells the
// scheduler, so it can be anything.
type ClientOptions struct {
	CPU        int    // MHz; 100,000 by default
	MemoryMB   int    // 20,000 by default
	Datacenter string // "dc1" by default
	Class      string
	Meta       map[string]string
	// ConsulDatacenter makes the client's Consul agent the server of a further
	// datacenter of this name, joined to the stack's over the WAN.
	ConsulDatacenter string
	Config           string // HCL merged over its configuration
}

// AddClient starts one more Nomad client, with a Consul agent of its own, and waits until it can run tasks.
func (s *Stack) AddClient(ctx context.Context, options ClientOptions) (*Agent, error) {
	agent, err := s.addAgent(fmt.Sprint("client-", s.clientCount.Add(1)))
	if err != nil {
		return nil, err
	}
	consulHost := s.consulHost
	if !s.options.NoConsul {
		if agent.Consul, err = s.addConsulAgent(ctx, "consul-"+agent.Name, options.ConsulDatacenter); err != nil {
			return nil, err
		}
		consulHost = agent.Consul.Addr
	}
	if err := s.launchAgent(agent, false, &options, consulHost); err != nil {
		return nil, err
	}
	return agent, agent.await(ctx, agent.ready)
}
