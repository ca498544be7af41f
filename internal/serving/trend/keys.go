package trend

// samplesKey is a sorted set of samples as JSON, scored by their Unix time.
func samplesKey(prefix string) string { return prefix + "trend" }
