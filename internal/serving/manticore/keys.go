package manticore

// keys names this package's hashes in Redis.
type keys struct {
	passcodes string // a passcode to its request's ID
	requests  string // the reverse
	ends      string // a request's ID to the Unix time at which the last token that asked for its passcode ends
}

func newKeys(prefix string) keys {
	return keys{passcodes: prefix + "manticore:passcodes", requests: prefix + "manticore:requests", ends: prefix + "manticore:ends"}
}
