package gateway

// keys names the gateway's Redis keys, in the order in which its scripts take
// the first seven.
type keys struct {
	routes   string // hash: a route's name to its record
	stages   string // hash: "ENVIRONMENT/STAGE" to the route's name
	holders  string // hash: a TCP port to the name of the route that holds it
	ports    string // hash: the reverse
	cursor   string // the port last given out
	log      string // sorted set: the names of the routes that changed last, by the number of the change
	released string // list: the keys that releasedAt names, oldest first
	changes  string // channel: the name of each route that changes
}

func newKeys(prefix string) keys {
	base := prefix + "routes"
	return keys{
		routes: base, stages: base + ":stages", holders: base + ":holders", ports: base + ":ports",
		cursor: base + ":cursor", log: base + ":log", released: base + ":released", changes: base + ":changes",
	}
}

func (k keys) all() []string {
	return []string{k.routes, k.stages, k.holders, k.ports, k.cursor, k.log, k.released}
}

// releasedAt holds the request that had a route, and expires.
func (k keys) releasedAt(name string) string { return k.released + ":" + name }

func stageKey(environment, stage string) string { return environment + "/" + stage }
