package devstack

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"text/template"
)

//go:embed *.hcl.tmpl
var configFiles embed.FS

// agentConfig is what the Consul and Nomad configurations have in common.
type agentConfig struct {
	DataDir string
	Token   string
	TLS     *Certificates
	ports   *Ports
}

// Port is the agent's port at an offset from its first.
func (c agentConfig) Port(offset int) int { return c.ports.First + offset }

func (s *Stack) agentConfig(server *Server) agentConfig {
	return agentConfig{DataDir: filepath.Join(server.Dir, "data"), Token: s.Token, TLS: s.TLS, ports: server.ports[0]}
}

// writeConfig renders an agent's configuration into server.Dir/config. What
// the caller adds goes in a later file, which the agent merges over the first.
func writeConfig(server *Server, name string, values any, extra string) (string, error) {
	parsed, err := template.ParseFS(configFiles, name)
	if err != nil {
		return "", err
	}
	var text bytes.Buffer
	if err := parsed.Execute(&text, values); err != nil {
		return "", fmt.Errorf("configure %s: %w", server.Name, err)
	}
	dir := filepath.Join(server.Dir, "config")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(dir, "agent.hcl"), text.Bytes(), 0o600); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, "extra.hcl"), []byte(extra), 0o600)
}
