package stages

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	timeHeader      = "Usher-Time"
	keyHeader       = "Usher-Key"
	signatureHeader = "Usher-Signature"

	// maxSkew bounds how long a recorded call can be replayed.
	maxSkew = 5 * time.Minute
)

// Signer signs calls to one module.
//
// The signing key is derived from the module's secret and the ID of a key in
// Usher's ring. The ID travels with the call, so a module follows any number
// of rotations without being told; the secret is the module's alone, so it
// cannot sign for another.
type Signer struct {
	Secret string
	KeyID  string
}

// Sign returns the headers for a call of a method, such as "apply".
func (s Signer) Sign(method string, body []byte, at time.Time) http.Header {
	stamp := strconv.FormatInt(at.Unix(), 10)
	return http.Header{
		timeHeader:      {stamp},
		keyHeader:       {s.KeyID},
		signatureHeader: {s.signature(stamp, method, body)},
	}
}

func (s Signer) signature(stamp, method string, body []byte) string {
	key := mac([]byte(s.Secret), []byte(s.KeyID))
	return hex.EncodeToString(mac(key, append([]byte(stamp+"\n"+method+"\n"), body...)))
}

func mac(key, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return h.Sum(nil)
}

// verify checks that a call is recent and signed with one of the secrets.
func verify(secrets []string, header http.Header, method string, body []byte) error {
	stamp := header.Get(timeHeader)
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil {
		return errors.New("the call is not signed")
	}
	if skew := time.Since(time.Unix(seconds, 0)).Abs(); skew > maxSkew {
		return fmt.Errorf("the call was signed %s from now; check both clocks", skew.Round(time.Second))
	}
	for _, secret := range secrets {
		want := Signer{Secret: secret, KeyID: header.Get(keyHeader)}.signature(stamp, method, body)
		// An unset variable must not turn into a secret that everyone knows.
		if secret != "" && hmac.Equal([]byte(want), []byte(header.Get(signatureHeader))) {
			return nil
		}
	}
	return errors.New("the signature is wrong; Usher and the module must hold the same secret")
}
