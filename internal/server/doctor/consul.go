package doctor

import (
	"context"

	consul "github.com/hashicorp/consul/api"
)

// examineConsul only warns of an absent Consul: a cluster whose services all
// have provider = "nomad" needs none.
func examineConsul(ctx context.Context, config *consul.Config) []Finding {
	own := *consul.DefaultNonPooledConfig()
	if config != nil {
		own = *config
	}
	client, err := consul.NewClient(&own)
	if err != nil {
		return []Finding{found(Fail, "consul", "%v", err).advise("Correct the CONSUL_* variables.")}
	}
	defer own.HttpClient.CloseIdleConnections()

	query := new(consul.QueryOptions).WithContext(ctx)
	leader, err := client.Status().LeaderWithQueryOptions(query)
	if err != nil {
		return []Finding{found(Warn, "consul", "does not answer, so no stage with a Consul service can become healthy: %v", err).
			advise(`Start Consul or correct CONSUL_HTTP_ADDR, unless every service has provider = "nomad".`)}
	}
	if leader == "" {
		return []Finding{found(Fail, "consul", "has no leader").advise("See `consul operator raft list-peers`.")}
	}
	return []Finding{found(OK, "consul", "answers, and has a leader at %s", leader), consulRights(client, query)}
}

// Consul does not refuse a token without rights: it leaves out what the token
// may not see. Its own service and nodes always exist, so their absence tells.
func consulRights(client *consul.Client, query *consul.QueryOptions) Finding {
	const check = "consul rights"
	const advice = `Set CONSUL_HTTP_TOKEN to a token with service_prefix "" { policy = "read" } and node_prefix "" { policy = "read" }.`
	instances, _, err := client.Health().Service("consul", "", false, query)
	switch {
	case err != nil:
		return found(Fail, check, "cannot read health checks: %v", err).advise(advice)
	case len(instances) == 0:
		return found(Fail, check, "the token cannot see every service and node, so healthy services would look absent").advise(advice)
	}
	return found(OK, check, "may read services and nodes")
}
