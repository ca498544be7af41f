package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/manticore"
	"github.com/usherq/usher/queue"
)

// checkManticore refuses to leave a way round authentication. Manticore's routes
// know only the shared secret, and without it believe the owner that a body names.
func (a Access) checkManticore() error {
	if a.Manticore.Template == "" || !a.Auth.On() || a.Auth.Secret != "" || a.AllowUnauthenticated {
		return nil
	}
	return errors.New("without --jwt-secret, Manticore's routes take no token and let anyone act as any owner; " +
		"set --jwt-secret, leave out --manticore-template, or pass --allow-unauthenticated")
}

func (s *Server) wireManticore(context.Context) (err error) {
	options := s.options.Manticore
	if options.Template == "" {
		return nil
	}
	options.Redis, options.Prefix, options.Queue, options.Templates = s.redis, s.prefix, s.queue, s.templates
	options.Secret, options.Limiter, options.Audit, options.Logger = s.options.Auth.Secret, s.api.Limiter, s.api.Audit, s.log
	options.Priority = min(queue.DefaultPriority, s.options.Auth.MaxPriority)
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
