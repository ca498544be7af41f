package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// headTimeout bounds the wait for a request's headers, and idleTimeout that
	// for the next request. Once its headers have come, only a stall ends a call.
	headTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
	// retryTime is the least that a call to a route that is asleep is told to wait.
	retryTime = 5 * time.Second
)

var nameForm = regexp.MustCompile(`^[a-z2-7]{26}$`)

const (
	noSuchRoute   = "There is nothing at this address. Its environment may have been released."
	routeReleased = "The environment at this address has been released."
	notAnswered   = "The service at this address is not answering. It may be restarting; try again shortly."
)

// serveHTTP takes a client's calls one after another. Each finds its own route
// and instance, since a load balancer sends many routes' calls on one connection.
func (g *Gateway) serveHTTP(ctx context.Context, c *client) {
	c.stall = newStallTimer(c.Conn, g.options.Stall)
	origin, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	for _ = c.SetDeadline(time.Now().Add(headTimeout)); ; {
		request, err := readRequest(c.in)
		_ = c.SetDeadline(time.Time{})
		if err != nil {
			refuseRequest(c, &request, err)
			return
		}
		if !g.serveCall(ctx, c, &request, origin) {
			return
		}
		_ = c.SetReadDeadline(time.Now().Add(idleTimeout))
		if _, err := c.in.Peek(1); err != nil {
			return
		}
		_ = c.SetReadDeadline(time.Now().Add(headTimeout))
	}
}

// serveCall reports whether the client's connection can carry another call.
func (g *Gateway) serveCall(ctx context.Context, c *client, request *request, origin string) bool {
	r, err := g.findHost(ctx, request.host)
	if err != nil {
		refuse(c, request, http.StatusServiceUnavailable, notAnswered)
		return false
	}
	if r == nil || r.port != 0 {
		g.refuseMissing(ctx, c, g.front.nameIn(request.host), request)
		return false
	}
	now := r.watch()
	var shown credentials
	if r.private || now.WasPrivate {
		shown = g.front.takeCredentials(request)
	}
	own, isOwn := strings.CutPrefix(request.target(), ownPath(r.name))
	if query, enters := strings.CutPrefix(own, "enter?"); isOwn && enters {
		g.redeem(ctx, c, r, request, shown, query)
		return false
	}
	if r.private {
		if !g.guard(ctx, c, r, request, shown) {
			return false
		}
		defer g.whileAdmitted(ctx, c, r, shown)()
	} else if shown.bearer != "" && !g.withholdBearer(ctx, c, request, shown.bearer) {
		return false
	}
	switch {
	case isOwn:
		g.followWake(ctx, c, r, request)
	case now.Asleep && request.navigates():
		show(c, request, http.StatusServiceUnavailable, g.wakeForPerson(ctx, r))
	default:
		return g.forward(ctx, c, r, now.Activity, request, origin)
	}
	return false
}

// forward reports whether the client's connection can carry another call.
func (g *Gateway) forward(ctx context.Context, c *client, r *route, rules activity, request *request, origin string) (again bool) {
	request.remove("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto")
	request.add("X-Forwarded-For", origin)
	request.add("X-Forwarded-Host", request.host)
	request.add("X-Forwarded-Proto", g.front.scheme())

	e := &exchange{
		client: c, route: r, body: newBody(c.in, request.length), safe: request.safe(),
		ignored: rules.ignores(request), wakes: rules.isCall(request),
	}
	defer e.hangUp()
	if e.wakes && rules.counts() == countCalls {
		r.markUsed()
	}
	if e.ignored && rules.Mark != "" {
		request.addToQuery(rules.Mark)
	}
	e.copy.kept = [][]byte{e.body.appendArrived(request.bytes())}
	err := e.deliver(ctx, c.stays)
	if err == nil {
		again, err = e.relayReply(request)
	}
	if err != nil {
		e.refuseCall(request, err)
	}
	return again
}

// nameIn returns the route's name in a host name, or "" if that cannot be a route's.
func (f front) nameIn(host string) string {
	host = strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	if name, ours := strings.CutSuffix(host, "."+f.domain); ours && nameForm.MatchString(name) {
		return name
	}
	return ""
}

// findHost returns nil if no route has this host name.
func (g *Gateway) findHost(ctx context.Context, host string) (*route, error) {
	if name := g.front.nameIn(host); name != "" {
		return g.find(ctx, name)
	}
	return nil, nil
}

func (e *exchange) readReply(request *request) (reply, error) {
	reply, err := readReply(e.instance.in, request)
	if e.route.private {
		reply.dropOwnCookies()
	}
	return reply, err
}

// relayReply returns an error only while the gateway can still answer in the
// instance's place.
func (e *exchange) relayReply(request *request) (again bool, _ error) {
	reply, err := e.readReply(request)
	for ; err == nil && reply.interim; reply, err = e.readReply(request) {
		if !e.receive(reply.bytes(), 0) {
			return false, nil
		}
	}
	if err != nil {
		return false, err
	}
	if reply.tunnel {
		e.stopSending()
		e.body, e.tunnel = newBody(e.client.in, untilClosed), true
		e.startSending()
	}
	if !e.receive(reply.bytes(), reply.length) || !e.awaitSent() || !request.persistent() || !reply.persistent() {
		return false, nil
	}
	e.stopSending()
	e.client.keep(e.instance)
	e.instance = nil
	return true, nil
}

func (e *exchange) refuseCall(request *request, err error) {
	why, asleep := errors.AsType[*notAwake](err)
	switch successor := e.route.gateway.known(e.route.name); {
	case asleep:
		seconds := int(max(time.Until(why.retryAt), retryTime).Seconds())
		respond(e.client, request, http.StatusServiceUnavailable, http.Header{"Retry-After": {strconv.Itoa(seconds)}}, why.text)
	case errors.Is(err, errClosed) && successor != nil && successor != e.route:
		refuse(e.client, request, http.StatusServiceUnavailable, "Who may use this address has just changed. Try again.")
	case errors.Is(err, errClosed):
		refuse(e.client, request, http.StatusNotFound, noSuchRoute)
	case e.clientFailed():
		refuseRequest(e.client, request, e.sendErr)
	case errors.Is(err, errMalformed):
		refuse(e.client, request, http.StatusBadGateway, fmt.Sprintf("The service at this address answered with %v.", err))
	default:
		refuse(e.client, request, http.StatusBadGateway, notAnswered)
	}
}

// refuseRequest answers a request that could not be read, if its client is to blame.
func refuseRequest(c *client, request *request, err error) {
	plain, _ := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case plain.Conn != nil:
		refuse(plain.Conn, request, http.StatusBadRequest, "This address needs https://.")
	case errors.Is(err, errLongHead):
		refuse(c, request, http.StatusRequestHeaderFieldsTooLarge, "The request's headers are longer than 1 MB.")
	case errors.Is(err, errMalformed):
		refuse(c, request, http.StatusBadRequest, fmt.Sprintf("The request is %v.", err))
	}
}
