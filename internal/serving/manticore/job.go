package manticore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/queue"
)

// Offer is GET /api/v2/job.
func (s *Service) Offer(w http.ResponseWriter, r *http.Request) {
	if _, err := s.authenticate(w, r); err != nil {
		s.fail(w, err)
		return
	}
	template, err := s.options.Templates.Resolve(r.Context(), s.options.Template)
	if err != nil {
		s.fail(w, err)
		return
	}
	respond(w, http.StatusOK, json.RawMessage(cmp.Or(string(template.ManticoreOptions), "{}")))
}

// Submit is POST /api/v2/job.
func (s *Service) Submit(w http.ResponseWriter, r *http.Request) { s.locate(w, r, s.submit) }

// Info is POST /api/v2/info.
func (s *Service) Info(w http.ResponseWriter, r *http.Request) {
	s.locate(w, r, func(r *http.Request, c caller) (queue.Request, error) { return s.live(r.Context(), c.user) })
}

// locate answers with the address of the websocket for the request that find gives.
func (s *Service) locate(w http.ResponseWriter, r *http.Request, find func(*http.Request, caller) (queue.Request, error)) {
	socket := s.socket
	var request queue.Request
	c, err := s.identify(w, r)
	if err == nil {
		request, err = find(r, c)
	}
	if err == nil {
		socket.Passcode, err = s.passcodeOf(r.Context(), request.ID, c.until)
	}
	if err != nil {
		s.fail(w, err)
		return
	}
	if socket.Protocol == "" && auth.OverHTTPS(r) {
		socket.Protocol = "wss"
	}
	socket.Protocol = cmp.Or(socket.Protocol, "ws")
	respond(w, http.StatusOK, socket)
}

// live fails with errID if the user has no live request.
func (s *Service) live(ctx context.Context, user string) (queue.Request, error) {
	request, err := s.options.Queue.Find(ctx, queue.Ref{Text: requestName, Owner: user})
	if errors.Is(err, queue.ErrNotFound) || err == nil && request.Ending() {
		return queue.Request{}, errID
	}
	return request, err
}

func (s *Service) submit(r *http.Request, c caller) (queue.Request, error) {
	ctx := r.Context()
	template, err := s.options.Templates.Resolve(ctx, s.options.Template)
	if err != nil {
		return queue.Request{}, err
	}
	inputs, err := template.Bind(c.inputs)
	if err != nil {
		return queue.Request{}, err
	}
	submission := queue.Submission{Owner: c.user, Name: requestName, Priority: s.options.Priority, Spec: queue.Spec{
		Template: template.Name, Revision: template.Revision, Pins: template.Pins,
		Inputs: string(inputs), Shape: template.Shape(inputs, c.user),
	}}
	for { // again only if another call of the user's got in between
		request, err := s.live(ctx, c.user)
		if !errors.Is(err, errID) {
			return request, err
		}
		if err := s.options.Limiter.Take(ctx, c.user); err != nil {
			return request, err
		}
		request, _, err = s.options.Queue.Submit(ctx, submission)
		if err == nil {
			s.record(r, "submit-request", request)
		}
		if !errors.Is(err, queue.ErrNameTaken) {
			return request, err
		}
	}
}

// Release is DELETE /api/v2/job.
func (s *Service) Release(w http.ResponseWriter, r *http.Request) {
	c, err := s.identify(w, r)
	if err == nil {
		err = s.release(r, c)
	}
	if err != nil {
		s.fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "OK")
}

func (s *Service) release(r *http.Request, c caller) error {
	request, err := s.live(r.Context(), c.user)
	if errors.Is(err, errID) {
		return nil
	}
	if err == nil {
		_, err = s.options.Queue.Release(r.Context(), request.ID, queue.ReleaseOptions{})
	}
	if errors.Is(err, queue.ErrConflict) {
		return refuse(http.StatusConflict, err.Error())
	}
	if err == nil {
		s.record(r, "release-request", request)
	}
	return err
}

func (s *Service) record(r *http.Request, action string, request queue.Request) {
	if s.options.Audit == nil {
		return
	}
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	s.options.Audit.Record(r.Context(), audit.Entry{
		Who: request.Owner, Action: action, Target: "/job/" + request.ID, Detail: "by Manticore's protocol", From: from, Routine: true,
	})
}
