package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
)

// unauditedRoutes change nothing that anyone would ask about, though they are
// not reads.
var unauditedRoutes = []string{
	"POST /job/{id}/activity", "POST /session",
	"POST /templates/{name}/check", "POST /templates/{name}/render", "POST /templates/{name}/graph",
	"POST /rollouts/plans",
}

// revealingRead is recorded only when it shows sensitive values.
const revealingRead = "GET /job/{id}"

// privateField matches the fields of a body whose values stay out of the log.
var privateField = regexp.MustCompile(`(?i)secret|token|password|inputs|values|files|source|meta`)

// maxAuditedBody is the size above which a body is not summarised.
const maxAuditedBody = 8 << 10

type auditQuery struct {
	Who    string `query:"who"`
	Action string `query:"action" doc:"An operation's ID, such as submit-request."`
	Target string `query:"target" doc:"Any part of a path, such as a request's ID."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Cursor string `query:"cursor"`
}

func (s *Server) auditRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/audit", Access: Operator,
		ID: "list-audit", Summary: "Who changed what, newest first"}, s.listAudit)
}

func (s *Server) listAudit(ctx context.Context, in *auditQuery) (*reply[audit.Page], error) {
	page, err := s.Audit.List(ctx, audit.Query(*in))
	if errors.Is(err, audit.ErrCursor) {
		return nil, invalid("cursor", "%v", err)
	}
	return &reply[audit.Page]{page}, err
}

// audited is a call that goes into the audit log if it succeeds.
type audited struct {
	entry    audit.Entry
	body     bytes.Buffer
	tooLong  bool
	recorded bool
}

type auditedKey struct{}

// Write keeps the start of the body as the handler reads it.
func (a *audited) Write(p []byte) (int, error) {
	a.tooLong = a.tooLong || a.body.Len()+len(p) > maxAuditedBody
	a.body.Write(p[:min(len(p), maxAuditedBody-a.body.Len())])
	return len(p), nil
}

// detail is the entry's wording when the handler has none of its own.
func (a *audited) detail(route Route) string {
	if a.tooLong {
		return fmt.Sprintf("(the body was too long to record: over %d KiB)", maxAuditedBody>>10)
	}
	if strings.HasPrefix(route.Path, "/registry/") {
		return summarise(a.body.Bytes(), "value")
	}
	return summarise(a.body.Bytes())
}

// nextAudited runs the rest of a call and records it, so that a new route is
// audited without doing anything.
func (s *Server) nextAudited(ctx context.Context, c *gin.Context, route Route) {
	call := &audited{entry: audit.Entry{
		Who: auth.From(ctx).Subject, Action: route.ID, Target: c.Request.URL.RequestURI(), From: c.RemoteIP(),
		Routine: route.Access == AnyCaller && !strings.HasPrefix(route.Path, "/approvals"),
	}}
	ctx = context.WithValue(ctx, auditedKey{}, call)
	c.Request = c.Request.WithContext(ctx)
	if route.Path != "/job" { // the busiest route words its own entry
		c.Request.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(c.Request.Body, call), c.Request.Body}
	}
	c.Next()
	if call.recorded || route.Method == http.MethodGet || c.Writer.Status() >= http.StatusBadRequest {
		return
	}
	if dry, _ := strconv.ParseBool(c.Query("dry_run")); !dry {
		s.changed(ctx, call.entry.Target, call.detail(route))
	}
}

// changed records the call in hand now, in the handler's own words. A handler
// needs it only if the path and body do not say what changed, or if it can
// still fail afterwards.
func (s *Server) changed(ctx context.Context, target, detail string) {
	if call, ok := ctx.Value(auditedKey{}).(*audited); ok {
		call.recorded, call.entry.Target, call.entry.Detail = true, target, detail
		s.Audit.Record(ctx, call.entry)
	}
}

// recordReveal records that the call in hand shows a request's sensitive values, beside whatever it changes.
func (s *Server) recordReveal(ctx context.Context, id string) {
	if call, ok := ctx.Value(auditedKey{}).(*audited); ok && !audit.IsUnseen(ctx) {
		entry := call.entry
		entry.Action, entry.Target, entry.Detail = "reveal-request", "/job/"+id, ""
		s.Audit.Record(ctx, entry)
	}
}

// summarise gives a JSON object as name=value pairs. Of a field that may hold a
// secret it gives only the name.
func summarise(body []byte, alsoPrivate ...string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) != nil {
		return ""
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var value bytes.Buffer
		if privateField.MatchString(name) || slices.Contains(alsoPrivate, name) || json.Compact(&value, fields[name]) != nil {
			value.WriteString("…")
		}
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, originOnly(value.Bytes())))
	}
	return strings.Join(pairs, " ")
}

// originOnly cuts a JSON string that holds a URL down to its scheme and host,
// since the rest of a webhook's URL is often its password.
func originOnly(value []byte) string {
	var text string
	if json.Unmarshal(value, &text) != nil || !strings.Contains(text, "://") {
		return string(value)
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return "…"
	}
	return strconv.Quote(u.Scheme + "://" + u.Host)
}
