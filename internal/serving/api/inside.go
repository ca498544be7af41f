package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/workload/shell"
)

// longestCommand bounds a session's query, which Nomad gets in a URL too.
const longestCommand = 128 << 10

// commandReader makes a command of a query, and words it for the audit log.
type commandReader func(query url.Values) (command shell.Command, words []string, err error)

func (s *Server) insideRoutes() {
	declare := func(action, summary string, read commandReader) {
		route := Route{Method: http.MethodGet, Path: "/job/{id}/" + action, Access: AnyCaller, Summary: summary}
		s.handleRaw(route, s.takeTurn(route), func(c *gin.Context) {
			if err := s.reachInside(c, action, read); err != nil {
				s.fail(c, err)
			}
		})
	}
	declare("exec", "Run a command in a request's task", readExec)
	declare("copy", "Copy files to or from a request's task", readCopy)
}

// reachInside returns an error only if nothing has run.
func (s *Server) reachInside(c *gin.Context, action string, read commandReader) error {
	ctx, query := c.Request.Context(), c.Request.URL.Query()
	r, err := s.find(ctx, RequestRef{ID: c.Param("id"), Owner: query.Get("owner")})
	if err != nil {
		return err
	}
	if !strings.EqualFold(c.GetHeader("Upgrade"), "websocket") {
		return problem(http.StatusUpgradeRequired, "this route is a websocket; use usher exec or usher cp, and have any proxy pass upgrades on")
	}
	if err := checkText(query); err != nil {
		return err
	}
	command, words, err := read(query)
	if err != nil {
		return err
	}
	caller := auth.From(ctx)
	if !caller.Is(auth.Operator) {
		if ctx, err = s.count(ctx, caller.Subject); err != nil {
			return err
		}
	}
	at, err := s.locate(ctx, &r, query.Get("stage"), query.Get("task"))
	if err != nil {
		return err
	}
	if !s.sessions.enter(r.ID) {
		return problem(http.StatusTooManyRequests, "the request has %d commands and copies under way on this replica, which is the most; let some end", mostSessions).retryAfter(0)
	}
	defer s.sessions.leave(r.ID)
	s.serveSession(c, &r, at, command, func(ctx context.Context) {
		if s.Audit == nil {
			return
		}
		for i, word := range words {
			words[i] = strconv.Quote(at.mask(word))
		}
		s.Audit.Record(ctx, audit.Entry{
			Who: caller.Subject, Action: action, Target: "/job/" + r.ID + "/" + action, From: c.RemoteIP(),
			Detail:  fmt.Sprintf("stage=%s task=%s %s", at.Stage, at.Name, strings.Join(words, " ")),
			Routine: caller.CanReveal(r.Owner), // An operator in somebody else's request is not.
		})
	})
	return nil
}

// checkText refuses what would not reach the task as it was given.
func checkText(query url.Values) error {
	size := 0
	for name, values := range query {
		for _, value := range values {
			if size += len(value) + 1; size > longestCommand {
				return invalid(name, "a command may have at most %d KiB; send more as its input", longestCommand>>10)
			}
			if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
				return invalid(name, "%.70q is not text: it must be UTF-8, without a NUL", value)
			}
		}
	}
	return nil
}

func readExec(query url.Values) (shell.Command, []string, error) {
	command := shell.Command{Args: query["command"], Stdin: query.Get("stdin") == "true", Terminal: query.Get("terminal")}
	if len(command.Args) == 0 || command.Args[0] == "" {
		return command, nil, invalid("command", "name a program to run")
	}
	command.Size = shell.Size{Height: 24, Width: 80}
	for name, field := range map[string]*int{"rows": &command.Size.Height, "columns": &command.Size.Width} {
		n, err := strconv.ParseUint(query.Get(name), 10, 16)
		if err != nil && query.Has(name) {
			return command, nil, invalid(name, "give a number of characters, up to 65535")
		}
		if n > 0 {
			*field = int(n)
		}
	}
	return command, slices.Clone(command.Args), nil
}

func readCopy(query url.Values) (shell.Command, []string, error) {
	path, name := query.Get("path"), query.Get("name")
	switch direction := query.Get("direction"); {
	case direction == "out":
		return shell.Pack(path), []string{"out", path}, nil
	case direction != "in":
		return shell.Command{}, nil, invalid("direction", `give "in" or "out"`)
	case name == "" || name == ".." || strings.Contains(name, "/"):
		return shell.Command{}, nil, invalid("name", `give the name of the archive's one file or folder, or "."`)
	}
	return shell.Unpack(path, name), []string{"in", name, path}, nil
}
