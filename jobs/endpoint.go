package jobs

import (
	"maps"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.NomadOf = func(client any) backstage.Nomad { return client.(*Client).endpoint }
}

func endpointOf(config *api.Config) backstage.Nomad {
	call := http.Request{Header: http.Header{}}
	maps.Copy(call.Header, config.Headers)
	if config.SecretID != "" {
		call.Header.Set("X-Nomad-Token", config.SecretID)
	}
	if config.HttpAuth != nil {
		call.SetBasicAuth(config.HttpAuth.Username, config.HttpAuth.Password)
	}
	return backstage.Nomad{HTTP: config.HttpClient, Address: config.Address, Region: config.Region, Header: call.Header}
}
