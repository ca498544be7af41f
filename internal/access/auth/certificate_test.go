package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARenewedCertificateIsServedAndAHalfWrittenOneIsNot(t *testing.T) {
	dir := t.TempDir()
	c := &certificate{certFile: filepath.Join(dir, "cert"), keyFile: filepath.Join(dir, "key"), logger: slog.New(slog.DiscardHandler)}
	write := func(file, kind string, der []byte) {
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	served := func() string {
		c.readAt = time.Time{}
		if current := must(c.get(nil)); current != nil {
			return current.Leaf.DNSNames[0]
		}
		return ""
	}
	last := ""
	for _, name := range []string{"first.test", "renewed.test"} {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{DNSNames: []string{name}}
		write(c.certFile, "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private)))
		if got := served(); got != last {
			t.Errorf("before its key is written: served %q, want %q", got, last)
		}
		write(c.keyFile, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
		if last = served(); last != name {
			t.Errorf("served %q, want %q", last, name)
		}
	}
}
