package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/console"
	"github.com/usherq/usher/internal/serving/gateway"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/serving/manticore"
)

// soundSecret is the length in bytes that RFC 7518 asks of an HS256 key.
const soundSecret = 32

// Access says who gets in, and how they reach their environments.
type Access struct {
	Auth auth.Options
	// AllowUnauthenticated lets a server with no authentication listen beyond
	// loopback, and one with authentication leave Manticore's routes open.
	AllowUnauthenticated bool
	Imports              auth.Imports
	// RateLimit is as auth.ParseRate reads it.
	RateLimit string
	AuditKeep int
	TLS       Certificate
	Console   console.Options

	Gateway gateway.Options
	// GatewayPorts is LOW-HIGH.
	GatewayPorts string
	GatewayTLS   Certificate

	// Manticore's protocol is served if its Template is set.
	Manticore manticore.Options
}

// Certificate names a pair of PEM files.
type Certificate struct{ CertFile, KeyFile string }

// listen opens the API's port, unless that would expose a server that trusts
// every caller on some route.
func (s *Server) listen(ctx context.Context) (net.Listener, error) {
	o := s.options
	if err := o.checkManticore(); err != nil {
		return nil, err
	}
	if !o.Auth.On() {
		if exposed := auth.CheckListen(o.Listen); exposed != nil && !o.AllowUnauthenticated {
			return nil, exposed
		} else if exposed != nil {
			s.log.Warn("there is no authentication: anyone who can reach this address is an operator", "address", o.Listen)
		}
	}
	config, err := auth.ServerTLS(o.TLS.CertFile, o.TLS.KeyFile, s.log)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w; choose another address with --listen", o.Listen, err)
	}
	if address, ok := listener.Addr().(*net.TCPAddr); ok && address.IP.IsUnspecified() && o.Advertise == "" {
		s.log.Warn("modules and tasks on other machines cannot reach the address listened on; give --advertise", "address", address)
	}
	s.limiter = limits.New(o.Limits)
	listener = s.limiter.Listener(listener)
	if config == nil {
		return listener, nil
	}
	// A browser opens only six HTTP/1.1 connections, and each event stream takes one.
	config.NextProtos = []string{"h2", "http/1.1"}
	return tls.NewListener(listener, config), nil
}

// URL is where the API listens.
func (s *Server) URL() string {
	if s.options.TLS.CertFile != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

func (s *Server) wireAccess(context.Context) error {
	rate, err := auth.ParseRate(s.options.RateLimit)
	if err != nil {
		return fmt.Errorf("--rate-limit: %w", err)
	}
	s.api.Limiter = auth.NewLimiter(s.redis, s.prefix, rate)
	s.api.Imports = s.options.Imports
	s.api.Invitations = auth.NewInvitations(s.redis, s.prefix)
	s.api.Audit = audit.New(s.redis, s.prefix, audit.Options{Keep: s.options.AuditKeep, Logger: s.log})
	s.run(s.api.Audit.Run)

	options := s.options.Auth
	options.Ring, options.Invitations, options.Hosts = s.ring, s.api.Invitations, s.ownNames()
	options.Accounts = auth.NewAccounts(s.redis, s.prefix)
	if options.OIDC.AdmitsEveryGoogleAccount() {
		s.log.Warn("anyone with a Google account can make requests here; limit that with --oidc-allowed-domains")
	}
	if n := len(options.Secret); n > 0 && n < soundSecret {
		s.log.Warn("--jwt-secret is short enough to be guessed from one token; use at least 32 random bytes")
	}
	s.api.Auth, err = auth.New(options)
	return err
}

// ownNames lists the host names that the operator has given this server.
func (s *Server) ownNames() []string {
	names := slices.Clone(s.options.Auth.Hosts)
	for _, address := range []string{"//" + s.options.Listen, s.options.Advertise, s.options.Manticore.SocketURL} {
		if u, err := url.Parse(address); err == nil && u.Hostname() != "" {
			names = append(names, u.Hostname())
		}
	}
	return names
}
