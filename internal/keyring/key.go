package keyring

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
)

// Key is one Ed25519 key of the ring.
type Key struct {
	ID      string
	Public  ed25519.PublicKey
	private ed25519.PrivateKey
}

// Sign returns the Ed25519 signature of a message. The message must begin with
// text that says what it is for, so that it cannot pass for a token.
func (k Key) Sign(message []byte) []byte {
	return ed25519.Sign(k.private, message)
}

// JWK is a public key in the form of RFC 8037.
type JWK struct {
	ID        string `json:"kid"`
	Type      string `json:"kty"`
	Curve     string `json:"crv"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
	X         string `json:"x"`
}

func (k Key) jwk() JWK {
	return JWK{
		ID: k.ID, Type: "OKP", Curve: "Ed25519", Algorithm: "EdDSA", Use: "sig",
		X: base64.RawURLEncoding.EncodeToString(k.Public),
	}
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
	return Key{ID: hex.EncodeToString(digest[:8]), Public: public, private: private}, nil
}
