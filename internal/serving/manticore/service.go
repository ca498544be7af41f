// Package manticore serves the client protocol of Manticore 2.12 from the
// waiting list. A user is an owner, and their one environment is that owner's
// request named "manticore".
package manticore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const (
	requestName = "manticore"
	socketPath  = "/api/v2/job/"
)

// Options configures a Service.
type Options struct {
	// Template is what every user gets: name, name:revision or name:tag.
	Template string
	// Secret verifies users' tokens. Without it the routes are open, as Manticore's are.
	Secret string
	// Origins lists the web pages that may call, or is "*".
	Origins []string
	// SocketURL is where clients reach the websocket behind a proxy, such as
	// wss://manticore.example.com:444.
	SocketURL string
	// Priority is that of every user's request. Zero is the default.
	Priority int
	// Guard may refuse a call before anything else is done.
	Guard func(*http.Request) error

	Redis     redis.UniversalClient
	Prefix    string
	Queue     *queue.Queue
	Templates *templates.Store
	Limiter   *auth.Limiter
	Audit     *audit.Log
	Logger    *slog.Logger
}

// Service has a handler for each route of the protocol.
type Service struct {
	options Options
	keys    keys
	socket  address // all but the passcode
	swept   uint64  // the cursor of the sweep

	healthMu sync.Mutex
	health   health
	healthAt time.Time
}

// address tells a client where its websocket is.
type address struct {
	Path     string `json:"path"`
	Protocol string `json:"protocol"`
	Passcode string `json:"passcode"`
	Port     int    `json:"port,omitempty"`
	Domain   string `json:"domain,omitempty"`
}

// New checks the options. The template need not have been pushed yet.
func New(options Options) (*Service, error) {
	if _, err := templates.ParseRef(options.Template); err != nil {
		return nil, fmt.Errorf("--manticore-template: %w", err)
	}
	for _, origin := range options.Origins {
		if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || u.Path != "") {
			return nil, fmt.Errorf("--manticore-origins: %q is not * or an origin such as https://portal.example.com, with no path", origin)
		}
	}
	socket, err := socketAddress(options.SocketURL)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Service{options: options, keys: newKeys(options.Prefix), socket: socket}, nil
}

func socketAddress(text string) (address, error) {
	if text == "" {
		return address{Path: socketPath}, nil
	}
	usualPorts := map[string]int{"ws": 80, "wss": 443}
	u, err := url.Parse(text)
	if err != nil || usualPorts[u.Scheme] == 0 || u.Hostname() == "" || len(u.Path) > 1 {
		return address{}, fmt.Errorf("--manticore-socket-url: %q is not a URL such as wss://manticore.example.com:444", text)
	}
	port, _ := strconv.Atoi(u.Port())
	return address{Path: socketPath, Protocol: u.Scheme, Domain: u.Hostname(), Port: cmp.Or(port, usualPorts[u.Scheme])}, nil
}

func refuse(status int, message string) error {
	return &auth.Refusal{Status: status, Message: message}
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	encoded, _ := json.Marshal(body) // plain data
	_, _ = w.Write(encoded)          // the client has left
}

// fail answers in Manticore's form of error, not with a problem document.
func (s *Service) fail(w http.ResponseWriter, err error) {
	status, message := http.StatusServiceUnavailable, "The service is not available; try again shortly"
	if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
		status, message = refusal.Status, refusal.Message
		if refusal.RetryAfter > 0 {
			w.Header().Set("Retry-After", seconds(refusal.RetryAfter))
		}
	} else if _, ok := errors.AsType[*templates.InputError](err); ok {
		status, message = http.StatusBadRequest, err.Error()
	} else if errors.Is(err, queue.ErrLimit) {
		status, message = http.StatusTooManyRequests, err.Error()
	} else if redis.IsOOMError(err) {
		message = "Redis is out of memory; try again later, or tell the operator"
	} else {
		s.options.Logger.Warn("a Manticore call failed", "template", s.options.Template, "error", err)
	}
	respond(w, status, map[string]string{"error": message})
}

func seconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}
