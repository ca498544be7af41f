package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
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
	if given := options.Console; given != "" {
		if u, err := url.Parse(given); err != nil || webAddress(given) == "" || u.Host == "" || strings.Trim(u.RequestURI(), "/") != "" {
			return fmt.Errorf("--console-url %q is not a URL such as https://usher.example.com", given)
		}
	}
	options.Console = webAddress(cmp.Or(options.Console, s.options.Advertise, s.URL()))
	s.api.Passes = auth.NewPasses(s.redis, s.prefix)
	options.Auth, options.Passes, options.Requests = s.api.Auth, s.api.Passes, routedRequests{s.queue, backstage.SleepOf(s.queue)}
	options.Logger, options.Activity, options.Exists = s.log, s.reportTraffic, s.environmentExists
	if s.gateway, err = gateway.New(ctx, s.redis, s.prefix, options); err != nil {
		return err
	}
	s.run(s.gateway.Run)
	return nil
}

// routedRequests is the queue as a gateway.Requests.
type routedRequests struct {
	*queue.Queue
	backstage.Sleeper
}

func (r routedRequests) Of(ctx context.Context, environment string) (*queue.Request, error) {
	work, err := r.Inspect(ctx, environment)
	return work.Request, err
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
