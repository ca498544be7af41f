package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/gateway"
	"github.com/usherq/usher/queue"
)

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
