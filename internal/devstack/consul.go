package devstack

import (
	"context"
	"errors"

	consul "github.com/hashicorp/consul/api"
)

// Consul returns a client with every right, or nil if the stack has no Consul.
func (s *Stack) Consul() *consul.Client { return s.consul }

// ConsulConfig is the configuration of that client.
func (s *Stack) ConsulConfig() *consul.Config {
	config := &consul.Config{Address: s.ConsulAddr, Token: s.Token}
	if s.TLS != nil {
		config.TLSConfig.CAFile = s.TLS.CAFile
	}
	return config
}

func (s *Stack) launchConsul() error {
	if s.options.NoConsul {
		// A port that stays closed stands in, so that nothing falls back on
		// Consul's default address and finds a stranger there.
		closed, err := s.addServer("consul", "")
		if err != nil {
			return err
		}
		s.consulHost, s.ConsulAddr = closed.Addr, s.url(closed)
		return nil
	}
	program, err := Find("consul")
	if err != nil {
		return err
	}
	server, err := s.addServer("consul", program)
	if err != nil {
		return err
	}
	s.ConsulServer, s.consulHost, s.ConsulAddr = server, server.Addr, s.url(server)
	if s.consul, err = consul.NewClient(s.ConsulConfig()); err != nil {
		return err
	}
	dir, err := writeConfig(server, "consul.hcl.tmpl", s.agentConfig(server), s.options.ConsulConfig)
	if err != nil {
		return err
	}
	server.command.Args = []string{"agent", "-config-dir", dir}
	server.ready = s.consulReady
	return server.launch()
}

// consulReady waits for more than a leader: the agent must be in the catalog.
func (s *Stack) consulReady(ctx context.Context) error {
	nodes, _, err := s.consul.Catalog().Nodes(new(consul.QueryOptions).WithContext(ctx))
	if err == nil && len(nodes) == 0 {
		return errors.New("the catalog is empty")
	}
	return err
}

func (s *Stack) consulListening(ctx context.Context) error {
	var self any
	_, err := s.consul.Raw().Query("/v1/agent/self", &self, new(consul.QueryOptions).WithContext(ctx))
	return err
}
