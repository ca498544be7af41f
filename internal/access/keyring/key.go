package keyring

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
)

// Key is one Ed25519 key of the ring.
type Key struct {
	ID      string
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

func newSeed() string {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // documented never to fail
	return hex.EncodeToString(seed)
}

func keyFromSeed(text string) (Key, error) {
	seed, err := hex.DecodeString(text)
	if err != nil || len(seed) != ed25519.SeedSize {
		return Key{}, errors.New("a signing key in Redis is damaged; replace the ring with usher token rotate --revoke")
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	digest := sha256.Sum256(public)
	return Key{ID: hex.EncodeToString(digest[:8]), public: public, private: private}, nil
}
