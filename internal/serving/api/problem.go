package api

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/validation"
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/wire"
)

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"

	// maxCauses keeps the answer to a body full of mistakes short.
	maxCauses = 20
)

// Problem is an RFC 9457 problem document.
type Problem struct {
	Title  string       `json:"title"`
	Status int          `json:"status"`
	Detail string       `json:"detail" doc:"What happened and what to do. It includes every cause."`
	Errors []wire.Cause `json:"errors,omitempty"`

	header http.Header
}

func problem(status int, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// invalid is the 422 for one field or parameter.
func invalid(field, format string, args ...any) *Problem {
	return caused(http.StatusUnprocessableEntity, wire.Cause{Field: field, Message: fmt.Sprintf(format, args...)})
}

// caused is the problem whose detail is its causes, one to a line.
func caused(status int, causes ...wire.Cause) *Problem {
	causes = causes[:min(len(causes), maxCauses)]
	lines := make([]string, len(causes))
	for i, cause := range causes {
		lines[i] = cause.String()
	}
	p := problem(status, "%s", strings.Join(lines, "\n"))
	p.Errors = causes
	return p
}

func (p *Problem) withHeader(name, value string) *Problem {
	if p.header == nil {
		p.header = http.Header{}
	}
	p.header.Set(name, value)
	return p
}

func (p *Problem) retryAfter(wait time.Duration) *Problem {
	return p.withHeader("Retry-After", strconv.Itoa(max(1, int(math.Ceil(wait.Seconds())))))
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus implements [huma.StatusError].
func (p *Problem) GetStatus() int { return p.Status }

// GetHeaders implements [huma.HeadersError].
func (p *Problem) GetHeaders() http.Header { return p.header }

// ContentType implements [huma.ContentTypeFilter].
func (p *Problem) ContentType(string) string { return problemType }

// fail answers with the problem for err and skips the handlers still to come.
func (s *Server) fail(c *gin.Context, err error) {
	p := s.explain(c.FullPath(), err)
	c.Abort()
	if c.Writer.Written() {
		return
	}
	for name, values := range p.header {
		c.Writer.Header()[name] = values
	}
	c.Header("Content-Type", problemType)
	c.PureJSON(p.Status, p)
}

// fromHuma rewords what huma refuses. The values that it quotes are dropped,
// because one may be a secret.
func fromHuma(status int, message string, errs ...error) huma.StatusError {
	if len(errs) == 0 {
		return problem(status, "%s", message)
	}
	return caused(status, causesOf(errs)...)
}

func causesOf(errs []error) []wire.Cause {
	causes := make([]wire.Cause, len(errs))
	for i, err := range errs {
		detail, ok := errors.AsType[*huma.ErrorDetail](err)
		if !ok {
			causes[i] = wire.Cause{Message: err.Error()}
			continue
		}
		// A location is body, body.priority or query.limit.
		field := detail.Location
		if _, rest, found := strings.Cut(field, "."); found {
			field = rest
		}
		causes[i] = wire.Cause{Field: field, Message: detail.Message}
		if detail.Message == validation.MsgExpectedMatchAtLeastOneSchema { // only a Scalar has several
			causes[i].Message = "expected a string or a number"
		}
	}
	return causes
}
