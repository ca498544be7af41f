package manticore

// keys names this package's two hashes in Redis.
type keys struct {
	passcodes string // a passcode to its request's ID
	requests  string // the reverse
}

func newKeys(prefix string) keys {
	return keys{passcodes: prefix + "manticore:passcodes", requests: prefix + "manticore:requests"}
}
