package inside

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"
)

// dial opens a session. Usher starts the command as it answers, so an answer that is lost is [ErrCutOff].
func (t Target) dial(ctx context.Context, route string, query url.Values) (*websocket.Conn, error) {
	maps.Copy(query, url.Values{"owner": {t.Owner}, "stage": {t.Stage}, "task": {t.Task}})
	client := *cmp.Or(t.HTTP, http.DefaultClient)
	client.Transport = handshake{cmp.Or(client.Transport, http.DefaultTransport)}
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	dialing, cancel := t.patiently(httptrace.WithClientTrace(ctx, trace))
	defer cancel()
	//nolint:bodyclose // Dial closes it.
	conn, _, err := websocket.Dial(dialing, t.URL+route+"?"+query.Encode(), &websocket.DialOptions{HTTPClient: &client, HTTPHeader: t.Header})
	if err == nil {
		conn.SetReadLimit(1 + MaxData)
		return conn, nil
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return nil, refusal
	}
	unanswered, ok := errors.AsType[*url.Error](err)
	switch {
	case !ok || ctx.Err() != nil:
		return nil, cmp.Or(context.Cause(ctx), err)
	case connected.Load():
		return nil, cutOff(cmp.Or(context.Cause(dialing), unanswered.Err))
	}
	unanswered.URL = t.URL + route // The query has the whole command.
	return nil, unanswered
}

// handshake sends a call once, and reads the problem in a refusal, of which the websocket library would keep only the start.
type handshake struct{ next http.RoundTripper }

func (h handshake) RoundTrip(request *http.Request) (*http.Response, error) {
	// net/http repeats a GET when a used connection breaks, unless it has a body. An empty one is not sent.
	once := *request
	once.Body, once.GetBody = io.NopCloser(strings.NewReader("")), nil
	once.TransferEncoding = []string{"identity"}
	response, err := h.next.RoundTrip(&once)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	refusal := &Error{Header: response.Header}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(refusal) != nil || refusal.Detail == "" {
		refusal.Detail = request.URL.Host + " answered " + response.Status
	}
	refusal.Status = response.StatusCode
	if refusal.Status >= http.StatusInternalServerError && !strings.HasPrefix(response.Header.Get("Content-Type"), "application/problem+json") {
		return nil, errors.New(refusal.Detail) // It is a proxy's, which may have passed the call on.
	}
	return nil, refusal
}
