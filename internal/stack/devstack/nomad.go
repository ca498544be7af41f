package devstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/hashicorp/go-cleanhttp"
	nomad "github.com/hashicorp/nomad/api"
)

// Agent is a Nomad server, a client, or both.
type Agent struct {
	*Server
	URL    string
	NodeID string // of a client
	// Consul is the Consul agent of a client that AddClient started.
	Consul *Server
}

type nomadConfig struct {
	agentConfig
	Name, Datacenter, ConsulAddr string
	Server                       bool
	Servers                      []*Ports
	Client                       *ClientOptions
	Dynamic                      *Ports

	AllocDir, VolumesDir, CNIPath, InfraImage string

	FastHeartbeat, NoConsul, Docker, Exec, Mock, NoCgroups, Darwin bool
}

// Nomad returns a client of the first server, with every right.
func (s *Stack) Nomad() *nomad.Client { return s.nomad }

// NomadConfig is the configuration of that client.
func (s *Stack) NomadConfig() *nomad.Config { return s.nomadConfigFor(s.NomadAddr) }

func (s *Stack) nomadConfigFor(url string) *nomad.Config {
	config := &nomad.Config{Address: url, SecretID: s.Token, TLSConfig: &nomad.TLSConfig{}}
	if s.TLS != nil {
		config.TLSConfig.CACert = s.TLS.CAFile
	}
	return config
}

// dial makes a client that holds no idle connections, which would count
// against the agent's limit for each address.
func (s *Stack) dial(url string) (*nomad.Client, error) {
	config := s.nomadConfigFor(url)
	transport := cleanhttp.DefaultTransport()
	if s.TLS != nil {
		transport.TLSClientConfig = s.TLS.ClientConfig()
	}
	config.HttpClient = &http.Client{Transport: transport}
	return nomad.NewClient(config)
}

// Leader returns the Nomad server that leads now.
func (s *Stack) Leader(ctx context.Context) (*Agent, error) {
	for _, server := range s.NomadServers {
		client, err := s.dial(server.URL)
		if err != nil {
			return nil, err
		}
		if leader, err := leaderOf(ctx, client); err == nil && leader == server.ports[0].Addr(1) {
			return server, nil
		}
	}
	return nil, errors.New("no Nomad server leads")
}

func (s *Stack) findNomad(ctx context.Context) (err error) {
	if s.options.NewNomad {
		s.nomadProgram, err = findNewNomad()
	} else {
		s.nomadProgram, err = Find("nomad")
	}
	if err != nil {
		return err
	}
	version, err := exec.CommandContext(ctx, s.nomadProgram, "version").Output()
	if err != nil {
		return fmt.Errorf("run %s version: %w", s.nomadProgram, err)
	}
	// Nomad 1.7 dropped the setting. Before it, raw_exec as root makes a cgroup
	// for each task, which a killed stack would leave behind.
	s.noCgroups = regexp.MustCompile(`^Nomad v1\.[0-6]\.`).Match(version)
	return nil
}

// launchNomad does not use Nomad's -dev mode, which forgets all at a restart.
func (s *Stack) launchNomad() error {
	for i := range max(1, s.options.NomadServers) {
		agent, err := s.addAgent(fmt.Sprint("nomad-", i+1))
		if err != nil {
			return err
		}
		s.NomadServers = append(s.NomadServers, agent)
	}
	s.NomadServer, s.NomadAddr = s.NomadServers[0], s.NomadServers[0].URL

	var client *ClientOptions
	if !s.options.NoClient {
		client = &ClientOptions{CPU: s.options.CPU, MemoryMB: s.options.MemoryMB, Meta: s.options.Meta}
	}
	for _, agent := range s.NomadServers {
		if err := s.launchAgent(agent, true, client, s.consulHost); err != nil {
			return err
		}
		client = nil
	}
	var err error
	s.nomad, err = s.dial(s.NomadAddr)
	return err
}

func (s *Stack) addAgent(name string) (*Agent, error) {
	server, err := s.addServer(name, s.nomadProgram)
	if err != nil {
		return nil, err
	}
	return &Agent{Server: server, URL: s.url(server)}, nil
}

func (s *Stack) launchAgent(agent *Agent, isServer bool, client *ClientOptions, consulHost string) error {
	config := nomadConfig{
		agentConfig: s.agentConfig(agent.Server),
		Name:        agent.Name, Datacenter: "dc1", ConsulAddr: consulHost, Server: isServer, Client: client,
		FastHeartbeat: s.options.FastHeartbeat, NoConsul: s.options.NoConsul, Docker: s.options.Docker,
		NoCgroups: s.noCgroups, Darwin: runtime.GOOS == "darwin", Exec: s.options.Exec, Mock: s.options.Mock,
		AllocDir: s.allocDir(agent), CNIPath: s.options.CNIPath, InfraImage: s.options.InfraImage,
	}
	if s.options.NewNomad {
		// A task that runs as another user could not pass through Nomad's own folder, or one that Nomad makes.
		config.VolumesDir = config.AllocDir + "-volumes"
		if err := errors.Join(os.MkdirAll(config.VolumesDir, 0o700), os.Chmod(config.VolumesDir, 0o711)); err != nil {
			return err
		}
	}
	for _, server := range s.NomadServers {
		config.Servers = append(config.Servers, server.ports[0])
	}
	extra := s.options.NomadConfig
	if client != nil {
		extra += "\n" + client.Config
		client.CPU, client.MemoryMB = cmp.Or(client.CPU, 100_000), cmp.Or(client.MemoryMB, 20_000)
		config.Datacenter = cmp.Or(client.Datacenter, config.Datacenter)
		dynamic, err := reserveDynamicPorts()
		if err != nil {
			return err
		}
		config.Dynamic, agent.ports = dynamic, append(agent.ports, dynamic)
	}
	dir, err := writeConfig(agent.Server, "nomad.hcl.tmpl", config, extra)
	if err != nil {
		return err
	}
	api, err := s.dial(agent.URL)
	if err != nil {
		return err
	}
	agent.command.Args = []string{"agent", "-config", dir}
	agent.command.Env = []string{"TMPDIR=" + s.tempDir(), "PATH=" + s.programDir() + ":" + os.Getenv("PATH")}
	agent.ready = func(ctx context.Context) error {
		if _, err := leaderOf(ctx, api); err != nil || client == nil {
			return err
		}
		return s.nodeReady(ctx, api, agent)
	}
	return agent.launch()
}

func leaderOf(ctx context.Context, client *nomad.Client) (string, error) {
	var leader string
	if _, err := client.Raw().Query("/v1/status/leader", &leader, new(nomad.QueryOptions).WithContext(ctx)); err != nil {
		return "", err
	}
	if leader == "" {
		return "", errors.New("no leader")
	}
	return leader, nil
}

func (s *Stack) nodeReady(ctx context.Context, client *nomad.Client, agent *Agent) error {
	query := new(nomad.QueryOptions).WithContext(ctx)
	nodes, _, err := client.Nodes().List(query)
	if err != nil {
		return err
	}
	for _, stub := range nodes {
		driver := stub.Drivers["raw_exec"]
		if stub.Name != agent.Name || stub.Status != nomad.NodeStatusReady || driver == nil || !driver.Healthy {
			continue
		}
		node, _, err := client.Nodes().Info(stub.ID, query)
		if err != nil {
			return err
		}
		if !s.options.NoConsul && node.Attributes["consul.version"] == "" {
			return errors.New("the node has not seen Consul")
		}
		if agent.NodeID == "" {
			agent.NodeID = stub.ID
		}
		return nil
	}
	return errors.New("the node is not ready")
}

func (s *Stack) bootstrapACL(ctx context.Context) error {
	_, _, err := s.nomad.ACLTokens().BootstrapOpts(s.Token, new(nomad.WriteOptions).WithContext(ctx))
	if err != nil && strings.Contains(err.Error(), "already done") {
		return nil
	}
	return err
}
