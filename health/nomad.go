package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

var errNoNomad = errors.New(`a service has provider = "nomad", and the health watcher was given no Nomad client`)

func (w *Watcher) readNomadServices(ctx context.Context, t Target) ([]Address, error) {
	if w.nomad == nil {
		return nil, errNoNomad
	}
	listed, _, err := w.nomad.Allocations().Services(t.AllocID, (&nomad.QueryOptions{Namespace: t.Namespace}).WithContext(ctx))
	if err != nil && !unknownYet(err) {
		return nil, fmt.Errorf("read the services of allocation %s: %w", t.AllocID, err)
	}
	var found []Address
	for _, service := range listed {
		found = append(found, Address{Name: service.ServiceName, Host: service.Address, Port: service.Port, id: service.ID})
	}
	return found, nil
}

// readNomadChecks reaches the allocation's node, which alone knows the results.
func (w *Watcher) readNomadChecks(ctx context.Context, t Target) ([]check, error) {
	listed, err := w.nomad.Allocations().Checks(t.AllocID, (&nomad.QueryOptions{Namespace: t.Namespace}).WithContext(ctx))
	if err != nil && !unknownYet(err) {
		return nil, fmt.Errorf("read the checks of allocation %s: %w", t.AllocID, err)
	}
	var checks []check
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		result := listed[id]
		c := check{name: result.Check, status: result.Status, output: result.Output}
		switch result.Status {
		case "success":
			c.status, c.output = consul.HealthPassing, ""
		case "failure":
			c.status = consul.HealthCritical
		}
		if result.StatusCode >= http.StatusBadRequest {
			c.output = fmt.Sprintf("HTTP %d %s", result.StatusCode, c.output)
		}
		checks = append(checks, c)
	}
	return checks, nil
}

// unknownYet is true of the moment between placement and the node hearing of it.
func unknownYet(err error) bool {
	reply, ok := errors.AsType[nomad.UnexpectedResponseError](err)
	return ok && (reply.StatusCode() == http.StatusNotFound || strings.Contains(reply.Body(), "Unknown allocation"))
}
