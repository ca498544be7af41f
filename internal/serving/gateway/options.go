package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/queue"
)

const highestPort = 65535

var domainForm = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// Options configures a Gateway. All replicas need the same Domain and Ports.
type Options struct {
	// Listen is the HOST:PORT for HTTP routes, and its host is where TCP routes
	// listen. Without it the gateway is off.
	Listen string
	// Domain is the name under which clients reach the gateway, by default
	// localhost. Behind a load balancer it is a URL, such as
	// https://apps.example.com, which gives the outside scheme and port too.
	Domain string
	// Ports is the range for TCP routes. Without it there are none.
	Ports Ports
	TLS   *tls.Config
	// Stall is how long an HTTP call may wait for its client, for more of the body or
	// for room to write the reply, while nothing moves either way. Zero is no limit.
	Stall time.Duration

	// Activity is told, at most once a second, of an environment with traffic or
	// with a call in flight.
	Activity func(ctx context.Context, environment string) error
	// Exists lets the gateway remove a route that outlived its environment.
	Exists   func(ctx context.Context, environment string) (bool, error)
	Requests Requests

	// Auth and Passes say who calls a private route. Without Auth, authentication is off.
	Auth   *auth.Authenticator
	Passes *auth.Passes
	// Console is the URL at which browsers reach the console, with no slash at its end.
	Console string
	Logger  *slog.Logger
}

// Requests is the waiting list, as far as the gateway needs it.
type Requests interface {
	// Of returns an environment's request, which is nil in a pool.
	Of(ctx context.Context, environment string) (*queue.Request, error)
	Wake(ctx context.Context, id, reason string) error
	Await(ctx context.Context, id string, done func(queue.Request) bool) (queue.Request, error)
}

// Ports is a range of TCP ports, both ends included.
type Ports struct{ Low, High int }

// ParsePorts reads LOW-HIGH. "" is no range.
func ParsePorts(text string) (Ports, error) {
	if text == "" {
		return Ports{}, nil
	}
	first, last, _ := strings.Cut(text, "-")
	low, lowErr := strconv.Atoi(first)
	high, highErr := strconv.Atoi(last)
	if lowErr != nil || highErr != nil || low < 1 || high < low || high > highestPort {
		return Ports{}, fmt.Errorf("%q is not a range of ports such as 10000-10999", text)
	}
	return Ports{low, high}, nil
}

func (p Ports) String() string { return fmt.Sprintf("%d-%d", p.Low, p.High) }

// front is the gateway as its clients see it.
type front struct {
	secure bool
	domain string
	port   int
}

// front leaves the port 0 where it is the listener's own.
func (o Options) front() (front, error) {
	if _, _, err := net.SplitHostPort(o.Listen); err != nil {
		return front{}, fmt.Errorf("--gateway-listen must be HOST:PORT: %w", err)
	}
	f := front{secure: o.TLS != nil, domain: strings.ToLower(o.Domain)}
	if strings.Contains(f.domain, "://") {
		u, err := url.Parse(f.domain)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Path, "/") != "" {
			return front{}, fmt.Errorf("--gateway-domain %q is not a URL such as https://apps.example.com", o.Domain)
		}
		f = front{secure: u.Scheme == "https", domain: u.Hostname()}
		if f.port, _ = strconv.Atoi(u.Port()); f.port == 0 {
			f.port = f.usualPort()
		}
	}
	if f.domain == "" {
		f.domain = "localhost"
	}
	if _, err := netip.ParseAddr(f.domain); err == nil {
		return front{}, errors.New("--gateway-domain must be a name, not an IP address, because each HTTP route is a subdomain of it")
	}
	if !domainForm.MatchString(f.domain) {
		return front{}, fmt.Errorf("--gateway-domain %q is not a name such as apps.example.com, or a URL such as https://apps.example.com:8443", o.Domain)
	}
	return f, nil
}

func (f front) scheme() string {
	if f.secure {
		return "https"
	}
	return "http"
}

func (f front) usualPort() int {
	if f.secure {
		return 443
	}
	return 80
}

// host is an HTTP route's host as a URL has it.
func (f front) host(name string) string {
	if f.port == f.usualPort() {
		return name + "." + f.domain
	}
	return net.JoinHostPort(name+"."+f.domain, strconv.Itoa(f.port))
}

// outputs gives a route's address in the forms that later stages need.
func (f front) outputs(name string, r record) map[string]any {
	host, port := f.domain, r.Port
	if r.Port == 0 {
		host, port = name+"."+f.domain, f.port
	}
	address := net.JoinHostPort(host, strconv.Itoa(port))
	outputs := map[string]any{"host": host, "port": port, "address": address, "url": "tcp://" + address}
	if r.Port == 0 {
		rest := "://" + f.host(name)
		if f.secure {
			rest = "s" + rest
		}
		outputs["url"], outputs["websocket_url"] = "http"+rest, "ws"+rest
	}
	if r.Primary != "" {
		outputs["primary"] = r.Primary
	}
	return outputs
}
