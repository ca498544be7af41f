package devstack

import (
	"cmp"
	"context"
	"fmt"
	"os"

	nomad "github.com/hashicorp/nomad/api"
)

// checkDrivers fails if the first client cannot use a driver that the options
// ask for. A client tries each driver before it registers, so there is nothing to wait for.
func (s *Stack) checkDrivers(ctx context.Context) error {
	if s.options.NoClient || !s.options.Docker && !s.options.Exec {
		return nil
	}
	node, _, err := s.nomad.Nodes().Info(s.NomadServer.NodeID, new(nomad.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	if fault := driverFault(node, "docker"); s.options.Docker && fault != "" {
		return fmt.Errorf("Nomad cannot use a Docker engine at %s (%s); start one that you may use, or name another in DOCKER_HOST",
			cmp.Or(os.Getenv("DOCKER_HOST"), "unix:///var/run/docker.sock"), fault)
	}
	if fault := driverFault(node, "exec"); s.options.Exec && fault != "" {
		return fmt.Errorf("Nomad cannot use the exec driver (%s)", fault)
	}
	return nil
}

// driverFault is Nomad's reason why a driver is unusable, or "" if it is healthy.
func driverFault(node *nomad.Node, name string) string {
	driver := cmp.Or(node.Drivers[name], new(nomad.DriverInfo))
	if driver.Healthy {
		return ""
	}
	return cmp.Or(driver.HealthDescription, "the driver has not reported")
}
