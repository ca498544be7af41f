package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	// headTimeout bounds the wait for a request's headers, and idleTimeout that
	// for the next request. Once its headers have come, only a stall ends a call.
	headTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
)

var nameForm = regexp.MustCompile(`^[a-z2-7]{26}$`)

const (
	noSuchRoute = "There is nothing at this address. Its environment may have been released."
	notAnswered = "The service at this address is not answering. It may be restarting; try again shortly."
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
		refuse(c, request, http.StatusNotFound, noSuchRoute)
		return false
	}
	request.remove("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto")
	request.add("X-Forwarded-For", origin)
	request.add("X-Forwarded-Host", request.host)
	request.add("X-Forwarded-Proto", g.front.scheme())

	e := &exchange{client: c, route: r, body: newBody(c.in, request.length), safe: request.safe()}
	defer e.hangUp()
	e.copy.kept = [][]byte{e.body.appendArrived(request.bytes())}
	var again bool
	if err = e.deliver(ctx, c.stays); err == nil {
		again, err = e.relayReply(request)
	}
	if err != nil {
		e.refuseCall(request, err)
	}
	return again
}

// findHost returns nil if no route has this host name.
func (g *Gateway) findHost(ctx context.Context, host string) (*route, error) {
	host = strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	name, ours := strings.CutSuffix(host, "."+g.front.domain)
	if !ours || !nameForm.MatchString(name) {
		return nil, nil
	}
	return g.find(ctx, name)
}

// relayReply returns an error only while the gateway can still answer in the
// instance's place.
func (e *exchange) relayReply(request *request) (again bool, _ error) {
	reply, err := readReply(e.instance.in, request)
	for ; err == nil && reply.interim; reply, err = readReply(e.instance.in, request) {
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
	switch {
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

// refuse is the gateway's own answer, and the last on its connection.
func refuse(to net.Conn, request *request, status int, text string) {
	text += "\n"
	answer := http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true, Request: &http.Request{Method: request.method},
		Header:        http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}},
		ContentLength: int64(len(text)), Body: io.NopCloser(strings.NewReader(text)),
	}
	_ = to.SetWriteDeadline(time.Now().Add(headTimeout))
	_ = answer.Write(to) // the client may have left
}
