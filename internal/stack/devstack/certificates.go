package devstack

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates names the PEM files of a throwaway authority and of one
// certificate that it signed, good for loopback servers and for their clients.
type Certificates struct {
	CAFile, CertFile, KeyFile string

	roots *x509.CertPool
}

// NewCertificates writes a fresh set into dir.
func NewCertificates(dir string) (*Certificates, error) {
	authority, authorityKey, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Usher development CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return nil, err
	}
	leaf, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost", "server.global.nomad", "client.global.nomad"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority, authorityKey)
	if err != nil {
		return nil, err
	}
	keyBytes, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	c := &Certificates{
		CAFile: filepath.Join(dir, "ca.pem"), CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		roots: x509.NewCertPool(),
	}
	c.roots.AddCert(authority)
	return c, errors.Join(
		writePEM(c.CAFile, "CERTIFICATE", authority.Raw),
		writePEM(c.CertFile, "CERTIFICATE", leaf.Raw),
		writePEM(c.KeyFile, "EC PRIVATE KEY", keyBytes))
}

// ClientConfig trusts the authority and no other.
func (c *Certificates) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: c.roots, MinVersion: tls.VersionTLS12}
}

// issue signs a certificate for a new key; with no signer, it signs itself.
func issue(certificate, signer *x509.Certificate, signerKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer, signerKey = certificate, key
	}
	certificate.NotBefore, certificate.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	signed, err := x509.CreateCertificate(rand.Reader, certificate, signer, &key.PublicKey, signerKey)
	if err != nil {
		return nil, nil, err
	}
	certificate, err = x509.ParseCertificate(signed)
	return certificate, key, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
