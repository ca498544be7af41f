// Package api is Usher's HTTP interface. Each feature has a file that declares
// its routes with [handle] or [Server.handleRaw]; explain.go turns every error
// into an answer, and guard.go decides who gets in.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/admit"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/server/doctor"
	"github.com/usherq/usher/internal/serving/manticore"
	"github.com/usherq/usher/internal/serving/trend"
	"github.com/usherq/usher/internal/serving/webhook"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload/shell"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Options holds what the routes work with. Every route is declared whatever is
// set here, so a test may leave out what its routes do not use.
type Options struct {
	Logger  *slog.Logger
	Version string
	// Planner checks and renders templates.
	Planner *plan.Planner
	// Admitter knows the capacity and the pools.
	Admitter *admit.Admitter
	// Dependencies are the servers that /readyz reports on.
	Dependencies []Dependency
	// StoodDown, if set, reports whether this replica has left its work to one that reaches more of them.
	StoodDown func() bool
	// Doctor names the servers that /doctor examines.
	Doctor doctor.Options
	// Metrics is served at /metrics, with the API's own figures added.
	Metrics  *prometheus.Registry
	Trend    *trend.Recorder
	Registry *registry.Store
	// Kinds is the catalog behind /modules.
	Kinds    *kinds.Catalog
	Queue    *queue.Queue
	Webhooks *webhook.Hooks
	// Engine reads logs, plans changes and finds orphans.
	Engine    *engine.Engine
	Templates *templates.Store
	// Store has the files that batches have written.
	Store     *kept.Store
	Schedules *schedule.Store
	Volumes   *volume.Keeper
	// Nomad runs commands in tasks.
	Nomad    backstage.Nomad
	Rollouts *rollout.Store

	// Auth says who is calling; without it, authentication is off.
	Auth        *auth.Authenticator
	Ring        *keyring.Ring
	Invitations *auth.Invitations
	Passes      *auth.Passes
	// Imports limits what an author who is limited by name may import.
	Imports auth.Imports
	// Without a Limiter there is no rate limit, and without Audit no record.
	Limiter *auth.Limiter
	Audit   *audit.Log
	// Manticore turns on the routes of Manticore's protocol.
	Manticore *manticore.Service
}

// Server is the API as an [http.Handler].
type Server struct {
	Options

	router  *gin.Engine
	huma    huma.API
	routes  []Route
	latency *prometheus.HistogramVec
	// logSometimes keeps an outage from filling the log with one line per call.
	logSometimes rate.Sometimes
	// heartbeat is how often an open stream is kept alive and its token checked.
	heartbeat time.Duration
	sessions  sessionCount
	spares    shell.Spares

	draining context.Context
	drain    context.CancelFunc
}

// New declares every route.
func New(options Options) *Server {
	s := &Server{Options: options, heartbeat: defaultHeartbeat, logSometimes: rate.Sometimes{First: 20, Interval: time.Second}}
	s.Logger = cmp.Or(s.Logger, slog.New(slog.DiscardHandler))
	s.Auth = cmp.Or(s.Auth, &auth.Authenticator{})
	if s.Metrics == nil {
		s.Metrics = prometheus.NewRegistry()
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.latency = newLatency(s.Metrics)
	s.router = s.newRouter()
	s.huma = huma.NewAPI(describe(cmp.Or(s.Version, "dev")), adapter{s})

	s.jobRoutes()
	s.changeRoutes()
	s.sleepRoutes()
	s.eventRoutes()
	s.logRoutes()
	s.insideRoutes()
	s.fileRoutes()
	s.orphanRoutes()
	s.volumeRoutes()
	s.queueRoutes()
	s.settingRoutes()
	s.capacityRoutes()
	s.trendRoutes()
	s.poolRoutes()
	s.teamRoutes()
	s.scheduleRoutes()
	s.rolloutRoutes()
	s.webhookRoutes()
	s.registryRoutes()
	s.statusRoutes()
	s.doctorRoutes()
	s.templateRoutes()
	s.moduleRoutes()
	s.approvalRoutes()
	s.environmentRoutes()
	s.rotateRoutes()
	s.graphRoutes()
	s.tokenRoutes()
	s.invitationRoutes()
	s.guestTemplateRoutes()
	s.seatRoutes()
	s.auditRoutes()
	s.manticoreRoutes()
	return s
}

// ServeHTTP answers one call.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Manticore != nil {
		r = manticore.AsRouted(r)
	}
	s.router.ServeHTTP(w, r)
}

// Drain ends open streams and long polls, which would otherwise hold up a
// shutdown. Their clients carry on at another replica.
func (s *Server) Drain() { s.drain() }

// untilDrained returns a context for work that has no end of its own.
func (s *Server) untilDrained(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.draining, cancel)
	return ctx, func() { stop(); cancel() }
}

func (s *Server) newRouter() *gin.Engine {
	configureLibraries()
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.ForwardedByClientIP = false
	// An escaped slash in a name must not split the path.
	router.UseRawPath = true
	router.Use(s.recoverPanic)
	router.NoRoute(s.noRoute)
	router.NoMethod(func(c *gin.Context) {
		s.fail(c, problem(http.StatusMethodNotAllowed, "%s does not take %s; it takes %s",
			c.Request.URL.Path, c.Request.Method, c.Writer.Header().Get("Allow")))
	})
	return router
}

func (s *Server) noRoute(c *gin.Context) {
	paths := make([]string, len(s.routes))
	for i, route := range s.routes {
		paths[i] = route.Path
	}
	path := c.Request.URL.Path
	s.fail(c, problem(http.StatusNotFound, "there is no route %s%s", path,
		cmp.Or(spelling.DidYouMean(path, paths), "; /openapi.json lists them")))
}

func (s *Server) recoverPanic(c *gin.Context) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it this way too
			panic(cause)
		}
		s.Logger.Error("handler panicked", "route", c.FullPath(), "cause", cause, "stack", string(debug.Stack()))
		s.fail(c, problem(http.StatusInternalServerError, internalError))
	}()
	c.Next()
}
