package webhook

// keys names what this package keeps in Redis. Both are hashes by a hook's name.
type keys struct {
	hooks    string // each Hook, as JSON
	progress string // each Progress, as JSON
}

func newKeys(prefix string) keys {
	return keys{hooks: prefix + "webhooks", progress: prefix + "webhook-progress"}
}
