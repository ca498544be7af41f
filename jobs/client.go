// Package jobs is Usher's side of Nomad: it parses, composes, registers and
// stops jobs, and keeps a view of allocations and capacity that one event
// stream feeds.
//
// An error that is a *failure.Failure means that Nomad refused the job. Any
// other error means that Nomad could not be asked.
package jobs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/backstage"
)

const (
	callTimeout   = 15 * time.Second
	defaultResync = 30 * time.Second
	cachedRenders = 512
	cachedOrigins = 8192
)

// Options configures a Client.
type Options struct {
	// Nomad says how to reach Nomad. Nil reads the NOMAD_* variables.
	Nomad *api.Config
	// Resync is how often the view is listed afresh in case an event was
	// missed. The default is 30 seconds, or a hundred times as long as listing takes, up to 10 minutes.
	Resync time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Client talks to one Nomad region over a bounded number of connections.
type Client struct {
	nomad     *api.Client
	http      *http.Client
	endpoint  backstage.Nomad
	namespace string
	resync    time.Duration
	// restFactor is how many times as long as a listing took the next is put off.
	restFactor int
	log        *slog.Logger

	view     *view
	renders  *lru.Cache[[sha256.Size]byte, []byte]
	origins  *lru.Cache[string, origin]
	logReads chan struct{}
	narrowed sync.Once
}

// New returns a client. It does not call Nomad; Run does.
func New(opts Options) (*Client, error) {
	config := *cmp.Or(opts.Nomad, api.DefaultConfig())
	if err := boundConnections(&config); err != nil {
		return nil, fmt.Errorf("set up the connection to Nomad: %w", err)
	}
	nomad, err := api.NewClient(&config)
	if err != nil {
		return nil, fmt.Errorf("set up the Nomad client: %w", err)
	}
	c := &Client{
		nomad:     nomad,
		http:      config.HttpClient,
		endpoint:  endpointOf(&config),
		namespace: config.Namespace,
		resync:    cmp.Or(opts.Resync, defaultResync),
		log:       cmp.Or(opts.Logger, slog.Default()),
		view:      newView(),
		logReads:  make(chan struct{}, maxLogReads),
	}
	if opts.Resync == 0 {
		c.restFactor = defaultRestFactor
	}
	if c.namespace == "" || c.namespace == api.AllNamespacesNamespace {
		c.namespace = api.DefaultNamespace
	}
	// The sizes are positive constants, which is all that lru.New checks.
	c.renders, _ = lru.New[[sha256.Size]byte, []byte](cachedRenders)
	c.origins, _ = lru.New[string, origin](cachedOrigins)
	return c, nil
}

// API returns a Nomad client that shares this one's connections.
func (c *Client) API() *api.Client { return c.nomad }

// Namespace is where jobs that name no namespace run.
func (c *Client) Namespace() string { return c.namespace }

// Ping checks that Nomad has a leader and accepts the token.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q := c.query(ctx, "")
	q.Prefix = idPrefix + "-" // No job has such an ID, so the answer is cheap.
	if _, _, err := c.nomad.Jobs().List(q); err != nil {
		return fmt.Errorf("reach Nomad: %w", err)
	}
	return nil
}

func (c *Client) namespaceOf(job *api.Job) string {
	if namespace := deref(job.Namespace); namespace != "" {
		return namespace
	}
	return c.namespace
}

func (c *Client) query(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: cmp.Or(namespace, c.namespace)}).WithContext(ctx)
}

func (c *Client) write(ctx context.Context, namespace string) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: cmp.Or(namespace, c.namespace)}).WithContext(ctx)
}

// answer returns the status and text of Nomad's reply, or 0 if there was none.
func answer(err error) (status int, text string) {
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return reply.StatusCode(), reply.Body()
	}
	return 0, ""
}

func notFound(err error) bool {
	status, _ := answer(err)
	return status == http.StatusNotFound
}

// permissionDenied goes by the text too: streams report it as a 500.
func permissionDenied(err error) bool {
	status, text := answer(err)
	return status == http.StatusForbidden || strings.Contains(text, api.PermissionDeniedErrorContent)
}
