package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/usherq/usher/internal/audit"
	"github.com/usherq/usher/internal/auth"
	"github.com/usherq/usher/internal/console"
	"github.com/usherq/usher/internal/gateway"
	"github.com/usherq/usher/internal/manticore"
	"github.com/usherq/usher/queue"
)

// soundSecret is the length in bytes that RFC 7518 asks of an HS256 key.
const soundSecret = 32

// Access says who gets in, and how they reach their environments.
type Access struct {
	Auth auth.Options
	// AllowUnauthenticated lets a server with no authentication listen beyond
	// loopback, and one with authentication leave Manticore's routes open.
	AllowUnauthenticated bool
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

// checkManticore refuses to leave a way round authentication. Manticore's routes
// know only the shared secret, and without it believe the owner that a body names.
func (a Access) checkManticore() error {
	if a.Manticore.Template == "" || !a.Auth.On() || a.Auth.Secret != "" || a.AllowUnauthenticated {
		return nil
	}
	return errors.New("without --jwt-secret, Manticore's routes take no token and let anyone act as any owner; " +
		"set --jwt-secret, leave out --manticore-template, or pass --allow-unauthenticated")
}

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
	s.api.Invitations = auth.NewInvitations(s.redis, s.prefix)
	s.api.Audit = audit.New(s.redis, s.prefix, audit.Options{Keep: s.options.AuditKeep, Logger: s.log})
	s.run(s.api.Audit.Run)

	options := s.options.Auth
	options.Ring, options.Invitations, options.Hosts = s.ring, s.api.Invitations, s.ownNames()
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

func (s *Server) wireGateway(ctx context.Context) (err error) {
	options, files := s.options.Gateway, s.options.GatewayTLS
	if options.Ports, err = gateway.ParsePorts(s.options.GatewayPorts); err != nil {
		return fmt.Errorf("--gateway-ports: %w", err)
	}
	if options.TLS, err = auth.ServerTLS(files.CertFile, files.KeyFile, s.log); err != nil {
		return fmt.Errorf("--gateway-tls-cert and --gateway-tls-key: %w", err)
	}
	options.Logger, options.Activity, options.Exists = s.log, s.reportTraffic, s.environmentExists
	if s.gateway, err = gateway.New(ctx, s.redis, s.prefix, options); err != nil {
		return err
	}
	s.run(s.gateway.Run)
	return nil
}

// reportTraffic restarts the idle timer of the environment's request, if it has
// one that is live.
func (s *Server) reportTraffic(ctx context.Context, environment string) error {
	work, err := s.queue.Inspect(ctx, environment)
	if err == nil && work.Request != nil {
		_, err = s.queue.Activity(ctx, work.Request.ID)
	}
	if errors.Is(err, queue.ErrUnavailable) {
		return err
	}
	return nil
}

func (s *Server) environmentExists(ctx context.Context, environment string) (bool, error) {
	_, err := s.queue.Inspect(ctx, environment)
	if errors.Is(err, queue.ErrNotFound) {
		return false, nil
	}
	return true, err
}

func (s *Server) wireManticore(context.Context) (err error) {
	options := s.options.Manticore
	if options.Template == "" {
		return nil
	}
	options.Redis, options.Prefix, options.Queue, options.Templates = s.redis, s.prefix, s.queue, s.templates
	options.Secret, options.Limiter, options.Audit, options.Logger = s.options.Auth.Secret, s.api.Limiter, s.api.Audit, s.log
	if names := s.ownNames(); !s.api.Auth.On() {
		options.Guard = func(r *http.Request) error { return auth.CheckHost(r, names) }
	} else if options.Secret == "" {
		s.log.Warn("without --jwt-secret, Manticore's routes are open to anyone who can reach this server")
	}
	if s.api.Manticore, err = manticore.New(options); err != nil {
		return err
	}
	s.run(s.api.Manticore.Run)
	return nil
}
