package registry

// keys names everything that the registry keeps in Redis.
type keys struct {
	entries string // hash: "SUBJECT PATH" to the record; see lua/entry.lua
	index   string // sorted set, ordered by its members alone; see index.go
	expiry  string // sorted set: "SUBJECT PATH", scored by when it expires
	changes string // stream, numbered 0-1, 0-2, … so that a gap shows
	usage   string // hash: how many entries each owner has written
}

func newKeys(prefix string) keys {
	prefix += "registry:"
	return keys{
		entries: prefix + "entries",
		index:   prefix + "index",
		expiry:  prefix + "expiry",
		changes: prefix + "changes",
		usage:   prefix + "usage",
	}
}

// all is the KEYS of every script.
func (k keys) all() []string { return []string{k.entries, k.index, k.expiry, k.changes, k.usage} }
