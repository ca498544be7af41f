package kinds

// modulesKey is a hash from kind to its Registration, as JSON.
func modulesKey(prefix string) string { return prefix + "modules" }
