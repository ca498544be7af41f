package keyring

// redisKeys returns the keys that both scripts take:
//
//	keyring          hash: "previous", "current" and "next", each a seed
//	keyring:retired  sorted set: seeds, scored by the end of their grace in ms
func redisKeys(prefix string) []string {
	return []string{prefix + "keyring", prefix + "keyring:retired"}
}
