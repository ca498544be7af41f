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
	server, client, err := s.launchConsulAgent(consulConfig{Name: "consul"})
	if err != nil {
		return err
	}
	s.ConsulServer, s.consulHost, s.ConsulAddr, s.consul = server, server.Addr, s.url(server), client
	return nil
}

// addConsulAgent starts a Consul agent for one more Nomad client.
// Two that shared an agent would each remove the other's services.
func (s *Stack) addConsulAgent(ctx context.Context, name, datacenter string) (*Server, error) {
	role := consulConfig{Name: name, Join: s.ConsulServer.ports[0].Addr(2)}
	if datacenter != "" {
		role = consulConfig{Name: name, Datacenter: datacenter, JoinWAN: s.ConsulServer.ports[0].Addr(3)}
	}
	agent, _, err := s.launchConsulAgent(role)
	if err != nil {
		return nil, err
	}
	return agent, agent.await(ctx, agent.ready)
}

type consulConfig struct {
	agentConfig
	// Join is the gossip address of the server, or empty for a server itself.
	Name, Join string
	// These two are set for the server of a further datacenter.
	Datacenter, JoinWAN string
}

func (s *Stack) launchConsulAgent(role consulConfig) (*Server, *consul.Client, error) {
	program, err := Find("consul")
	if err != nil {
		return nil, nil, err
	}
	agent, err := s.addServer(role.Name, program)
	if err != nil {
		return nil, nil, err
	}
	config := s.ConsulConfig()
	config.Address = s.url(agent)
	client, err := consul.NewClient(config)
	if err != nil {
		return nil, nil, err
	}
	role.agentConfig = s.agentConfig(agent)
	dir, err := writeConfig(agent, "consul.hcl.tmpl", role, s.options.ConsulConfig)
	if err != nil {
		return nil, nil, err
	}
	agent.command.Args = []string{"agent", "-config-dir", dir}
	// More than a leader is needed: the agent must be in the catalog.
	agent.ready = func(ctx context.Context) error {
		node, _, err := client.Catalog().Node(role.Name, new(consul.QueryOptions).WithContext(ctx))
		if err == nil && node == nil {
			return errors.New("the agent is not in the catalog")
		}
		return err
	}
	return agent, client, agent.launch()
}

func (s *Stack) consulListening(ctx context.Context) error {
	var self any
	_, err := s.consul.Raw().Query("/v1/agent/self", &self, new(consul.QueryOptions).WithContext(ctx))
	return err
}
