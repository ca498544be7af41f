package api

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const pingTimeout = 2 * time.Second

// Dependency is a server that Usher needs.
type Dependency struct {
	// Name is redis, nomad or consul.
	Name string
	Ping func(context.Context) error
	// Optional is set when requests are still accepted without it, so that a
	// load balancer has no reason to drop the replica.
	Optional bool
	// Warning, if set, says what an operator must see to although the server answers, or is empty.
	Warning func() string
}

func (d Dependency) warnings() []string {
	if d.Warning != nil {
		if warning := d.Warning(); warning != "" {
			return []string{warning}
		}
	}
	return nil
}

// Health is the answer of /healthz and /readyz.
type Health struct {
	Status    string            `json:"status" enum:"ok,degraded,unavailable"`
	Version   string            `json:"version,omitempty"`
	Checks    map[string]string `json:"checks,omitempty" doc:"For each server, ok or away."`
	Away      []string          `json:"away,omitempty"`
	Warnings  []string          `json:"warnings,omitempty" doc:"What an operator must see to, such as a Redis that is nearly out of memory."`
	StoodDown bool              `json:"stood_down,omitempty" doc:"This replica has left its environments and roles to one that reaches more servers."`
}

type readiness struct {
	Status int
	Body   Health
}

func (s *Server) statusRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/healthz", Access: Public,
		ID: "get-health", Summary: "Whether the process is alive"}, s.health)
	handle(s, Route{Method: http.MethodGet, Path: "/readyz", Access: Public,
		ID: "get-readiness", Summary: "Which of Redis, Nomad and Consul is away"}, s.ready)
	s.handleRaw(Route{Method: http.MethodGet, Path: "/metrics", Access: Public, Summary: "Prometheus metrics"},
		gin.WrapH(promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})))

	document := sync.OnceValues(func() ([]byte, error) { return publish(s.huma.OpenAPI()) })
	s.handleRaw(Route{Method: http.MethodGet, Path: "/openapi.json", Access: Public, Summary: "The OpenAPI document"},
		func(c *gin.Context) {
			encoded, err := document()
			if err != nil {
				s.fail(c, err)
				return
			}
			c.Data(http.StatusOK, jsonType, encoded)
		})
}

func (s *Server) health(context.Context, *struct{}) (*reply[Health], error) {
	return &reply[Health]{Health{Status: "ok", Version: s.Version}}, nil
}

func (s *Server) ready(ctx context.Context, _ *struct{}) (*readiness, error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	errs := make([]error, len(s.Dependencies))
	var pings sync.WaitGroup
	for i, dependency := range s.Dependencies {
		pings.Go(func() { errs[i] = dependency.Ping(ctx) })
	}
	pings.Wait()

	out := &readiness{Status: http.StatusOK, Body: Health{Status: "ok", Checks: map[string]string{}}}
	out.Body.StoodDown = s.StoodDown != nil && s.StoodDown()
	for i, dependency := range s.Dependencies {
		if errs[i] == nil {
			out.Body.Checks[dependency.Name] = "ok"
			out.Body.Warnings = append(out.Body.Warnings, dependency.warnings()...)
			continue
		}
		// The route is public, so the error and its addresses stay out of it.
		out.Body.Checks[dependency.Name] = "away"
		out.Body.Away = append(out.Body.Away, dependency.Name)
		if !dependency.Optional {
			out.Status, out.Body.Status = http.StatusServiceUnavailable, "unavailable"
		}
	}
	if s.Store != nil && s.Store.Failing() > 0 {
		out.Body.Warnings = append(out.Body.Warnings, "the store is away or full, so logs and files are not kept")
	}
	// A full Redis leaves the replica in service, since that is how an operator frees it.
	if out.Status == http.StatusOK && len(out.Body.Away)+len(out.Body.Warnings) > 0 {
		out.Body.Status = "degraded"
	}
	return out, nil
}

func newLatency(registry prometheus.Registerer) *prometheus.HistogramVec {
	latency := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "usher_http_request_seconds",
		Help:    "How long this replica took over calls to the API, streams and long polls included.",
		Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 10},
	}, []string{"route", "code"})
	registry.MustRegister(latency)
	return latency
}

func (s *Server) measure(route Route) gin.HandlerFunc {
	name := route.Method + " " + route.Path
	return func(c *gin.Context) {
		start := time.Now()
		c.Next()
		s.latency.WithLabelValues(name, strconv.Itoa(c.Writer.Status())).Observe(time.Since(start).Seconds())
	}
}
