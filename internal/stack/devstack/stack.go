// Package devstack runs real Redis, Consul and Nomad servers on free loopback
// ports, for `usher dev` and the tests. It needs neither root nor Docker, and
// no process that it starts outlives its caller. Containers belong to their
// engine, so only Stack.Stop removes them.
package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// Options shapes a stack. The zero value is Redis, Consul, and one large Nomad
// agent that is both server and client.
type Options struct {
	// CPU, MemoryMB and Meta describe the first Nomad client; see ClientOptions.
	CPU, MemoryMB int
	Meta          map[string]string

	NewNomad      bool // the newer Nomad in .tools/nomad-new; it cannot use the pinned Consul, so set NoConsul
	NoConsul      bool
	NoClient      bool // servers only; see AddClient
	NomadServers  int  // 1 by default
	FastHeartbeat bool // Nomad notices a lost client in about 6 s instead of 2 min
	Docker        bool // require the docker driver beside raw_exec, on the engine that $DOCKER_HOST names
	Exec          bool // require the exec driver too, which needs root
	Mock          bool // allow Nomad's mock driver, whose tasks start no process
	ACL           bool // Nomad and Consul deny whatever comes without a token
	TLS           bool // Nomad and Consul serve HTTPS

	// CNIPath and InfraImage are what bridge mode needs: the folder of the CNI plugins, and the
	// image that holds a group's network open. Where one is empty, Nomad's default stands.
	CNIPath, InfraImage string

	Redis                     RedisOptions
	NomadConfig, ConsulConfig string // HCL merged over each agent's configuration
}

// Stack is a running set of servers.
type Stack struct {
	RedisURL   string // redis://HOST:PORT
	NomadAddr  string // a URL, as in NOMAD_ADDR
	ConsulAddr string // a URL, as in CONSUL_HTTP_ADDR; nothing listens there with Options.NoConsul
	Dir        string

	RedisServer  *Server
	ConsulServer *Server
	NomadServer  *Agent // the first of NomadServers
	NomadServers []*Agent

	Token string        // with Options.ACL, the management token of both Nomad and Consul
	TLS   *Certificates // with Options.TLS

	options      Options
	nomad        *nomad.Client
	consul       *consul.Client
	consulHost   string
	nomadProgram string
	noCgroups    bool
	clientCount  atomic.Int32

	mu      sync.Mutex
	servers []*Server
}

// Start returns once the stack can run a job.
func Start(ctx context.Context, options Options) (*Stack, error) {
	dir, err := os.MkdirTemp("", "usher-stack-")
	if err != nil {
		return nil, err
	}
	s := &Stack{Dir: dir, options: options}
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context) (err error) {
	if err := s.makeTaskFolders(); err != nil {
		return err
	}
	if s.options.ACL {
		s.Token = newUUID()
	}
	if s.options.TLS {
		if s.TLS, err = NewCertificates(s.Dir); err != nil {
			return err
		}
	}
	if err := s.launchConsul(); err != nil {
		return err
	}
	if s.RedisServer, err = StartRedis(ctx, filepath.Join(s.Dir, "redis"), s.options.Redis); err != nil {
		return err
	}
	s.servers, s.RedisURL = append(s.servers, s.RedisServer), "redis://"+s.RedisServer.Addr
	if err := s.Provide("redis-server", s.RedisServer.command.Path); err != nil {
		return err
	}
	if err := s.findNomad(ctx); err != nil {
		return err
	}
	// Nomad looks for Consul as it starts and then only every 15 s.
	if s.ConsulServer != nil {
		if err := s.ConsulServer.await(ctx, s.consulListening); err != nil {
			return err
		}
	}
	if err := s.launchNomad(); err != nil {
		return err
	}
	return s.awaitReady(ctx)
}

func (s *Stack) awaitReady(ctx context.Context) error {
	if s.options.ACL {
		if err := s.NomadServer.await(ctx, s.bootstrapACL); err != nil {
			return err
		}
	}
	for _, agent := range s.NomadServers {
		if err := agent.await(ctx, agent.ready); err != nil {
			return err
		}
	}
	if err := s.checkDrivers(ctx); err != nil {
		return err
	}
	if s.ConsulServer == nil {
		return nil
	}
	return s.ConsulServer.await(ctx, s.ConsulServer.ready)
}

// Env returns the variables that point Usher and HashiCorp's tools at the stack.
func (s *Stack) Env() []string {
	env := []string{"USHER_REDIS=" + s.RedisURL, "NOMAD_ADDR=" + s.NomadAddr, "CONSUL_HTTP_ADDR=" + s.ConsulAddr}
	if s.Token != "" {
		env = append(env, "NOMAD_TOKEN="+s.Token, "CONSUL_HTTP_TOKEN="+s.Token)
	}
	if s.TLS != nil {
		env = append(env, "NOMAD_CACERT="+s.TLS.CAFile, "CONSUL_CACERT="+s.TLS.CAFile)
	}
	return env
}

// Provide lets raw_exec tasks run the program at path by name. They can
// always run redis-server.
func (s *Stack) Provide(name, path string) error {
	if err := os.Symlink(path, filepath.Join(s.programDir(), name)); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// Stop stops the jobs, so that tasks can exit in good order, then closes the stack.
func (s *Stack) Stop() {
	patience := stopTimeout
	if s.options.Docker {
		patience += maxKillTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.stopJobs(ctx)
	s.Close()
}

// Close kills every server and task at once and removes their files.
func (s *Stack) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, server := range slices.Backward(s.servers) {
		server.Close()
	}
	s.servers = nil
	unmountBelow(s.Dir)
	_ = os.RemoveAll(s.Dir)
}

func (s *Stack) addServer(name, program string) (*Server, error) {
	server, err := newServer(name, filepath.Join(s.Dir, name), program)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers = append(s.servers, server)
	return server, nil
}

func (s *Stack) url(server *Server) string {
	if s.TLS != nil {
		return "https://" + server.Addr
	}
	return "http://" + server.Addr
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
