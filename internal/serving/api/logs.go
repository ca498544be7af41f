package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"

	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

func (s *Server) logRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/job/{id}/logs", Access: AnyCaller,
		ID: "get-logs", Summary: "Read what a request's tasks have written, as text or as events"}, s.logs)
	s.documentStream("/job/{id}/logs", workload.Line{})
	s.documentBytes("/job/{id}/logs", "text/plain", "Lines of text, or server-sent events that each hold one")
}

type logsInput struct {
	RequestRef
	Stage  string `query:"stage"`
	Task   string `query:"task"`
	Stream string `query:"stream" enum:"stdout,stderr" doc:"By default, both."`
	Tail   int    `query:"tail" minimum:"0" doc:"Begin with this many of each stream's last lines."`
	Follow bool   `query:"follow" doc:"Go on until every task has exited."`
	Format string `query:"format" enum:"text,events" doc:"By default text, unless Accept asks for text/event-stream."`
	Accept string `header:"Accept" hidden:"true"`
}

// logReader passes each line of a log to its argument.
type logReader func(context.Context, func(workload.Line) error) error

func (s *Server) logs(ctx context.Context, in *logsInput) (*huma.StreamResponse, error) {
	r, err := s.find(ctx, in.RequestRef)
	if err == nil {
		err = checkStage(&r, in.Stage)
	}
	if err != nil {
		return nil, err
	}
	options := workload.LogOptions{
		Stage: in.Stage, Task: in.Task, Stdout: in.Stream == "stdout", Stderr: in.Stream == "stderr", Follow: in.Follow, Tail: in.Tail,
	}
	read := func(ctx context.Context, yield func(workload.Line) error) error {
		return s.engineError(s.Engine.Logs(ctx, r, options, yield))
	}
	if in.Format == "events" || in.Format == "" && strings.Contains(in.Accept, eventStreamType) {
		return s.stream(func(ctx context.Context, out *eventStream) error {
			return read(ctx, func(line workload.Line) error { return out.send("", "log", line) })
		}), nil
	}
	return s.logsAsText(read, in.Follow), nil
}

func checkStage(r *queue.Request, stage string) error {
	if _, found := r.Stages[stage]; found || stage == "" || len(r.Stages) == 0 {
		return nil
	}
	return invalid("stage", "there is no stage %.70q; the stages are %s", stage, strings.Join(slices.Sorted(maps.Keys(r.Stages)), ", "))
}

// logsAsText holds the status back until the first line, so that a Nomad that is away gets its 503.
func (s *Server) logsAsText(read logReader, follow bool) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(call huma.Context) {
		c := humagin.Unwrap(call)
		c.Header("Content-Type", "text/plain; charset=utf-8")
		c.Header("X-Content-Type-Options", "nosniff")
		if follow {
			c.Writer.Flush()
		}
		ctx, stopChecking := s.whileAuthenticated(call.Context(), c.Request)
		defer stopChecking()
		ctx, cancel := s.untilDrained(ctx)
		defer cancel()
		out := &eventStream{sink: responseSink(c.Writer)}
		err := read(ctx, func(line workload.Line) error {
			return out.write(fmt.Appendf(nil, "[%s] %s\n", strings.TrimSuffix(line.Stage+"/"+line.Task, "/"), line.Text))
		})
		err = cmp.Or(refusalOf(ctx), err)
		switch {
		case err == nil || call.Context().Err() != nil:
		case c.Writer.Written():
			panic(http.ErrAbortHandler) // a log that was cut short must not look whole
		default:
			s.fail(c, err)
		}
	}}
}
