package webhook

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Secrets and signatures follow the Standard Webhooks specification, so that a
// receiver can check them with a library.
const secretPrefix = "whsec_"

func newSecret() string {
	key := make([]byte, 24)
	_, _ = rand.Read(key) // it cannot fail
	return secretPrefix + base64.StdEncoding.EncodeToString(key)
}

// signingKey decodes a secret that has the prefix. Any other is its own key.
func signingKey(secret string) ([]byte, error) {
	encoded, found := strings.CutPrefix(secret, secretPrefix)
	if !found {
		return []byte(secret), nil
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, ErrSecret
	}
	return key, nil
}

// StandardSecret writes a secret as the Standard Webhooks libraries take it. They
// read every secret as base64, even one without the prefix.
func StandardSecret(secret string) string {
	if strings.HasPrefix(secret, secretPrefix) {
		return secret
	}
	return secretPrefix + base64.StdEncoding.EncodeToString([]byte(secret))
}

func sign(header http.Header, secret, id string, body []byte, at time.Time) {
	key, _ := signingKey(secret) // Put has checked it
	stamp := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + stamp + "."))
	mac.Write(body)
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", stamp)
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
