package api

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/admit"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
)

func (s *Server) teamRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/teams", Access: AnyCaller,
		ID: "list-teams", Summary: "List the teams, or for a member their own"}, s.listTeams)
	handle(s, Route{Method: http.MethodGet, Path: "/teams/{name}", Access: AnyCaller,
		ID: "get-team", Summary: "Read a team, with what it holds"}, s.getTeam)
	handle(s, Route{Method: http.MethodPut, Path: "/teams/{name}", Access: Operator,
		ID: "put-team", Summary: "Define a team, in place of any of that name"}, s.putTeam)
	handle(s, Route{Method: http.MethodDelete, Path: "/teams/{name}", Access: Operator,
		ID: "delete-team", Summary: "Remove a team, and leave its requests alone"}, s.deleteTeam)
	handle(s, Route{Method: http.MethodGet, Path: "/usage", Access: AnyCaller,
		ID: "get-usage", Summary: "Who used what, over a span of time"}, s.usage)
}

// TeamName is the part of a path that names a team.
type TeamName struct {
	Name string `path:"name" maxLength:"63" pattern:"^[A-Za-z0-9][A-Za-z0-9._-]*$" patternDescription:"letters, digits, dots, dashes and underscores"`
}

type putTeamInput struct {
	TeamName
	Body wire.Team
}

// withGroups passes on the groups in the caller's token, if they are also an owner's.
func withGroups(ctx context.Context, owner string) context.Context {
	if caller := auth.From(ctx); !caller.Unauthenticated && caller.CanReveal(owner) {
		return backstage.WithGroups(ctx, caller.Groups)
	}
	return ctx
}

func (s *Server) callersTeam(ctx context.Context) (string, error) {
	subject := auth.From(ctx).Subject
	reading, err := backstage.TeamsOf(s.Queue).Read(withGroups(ctx, subject), subject)
	return reading.Team, err
}

// visibleTeams are all for an operator, and otherwise the caller's own.
func (s *Server) visibleTeams(ctx context.Context) ([]wire.TeamStatus, error) {
	teams, err := s.Admitter.Teams(ctx)
	if err != nil || auth.From(ctx).Is(auth.Operator) {
		return teams, err
	}
	own, err := s.callersTeam(ctx)
	return slices.DeleteFunc(teams, func(t wire.TeamStatus) bool { return t.Name != own }), err
}

func (s *Server) listTeams(ctx context.Context, _ *struct{}) (*reply[wire.List[wire.TeamStatus]], error) {
	teams, err := s.visibleTeams(ctx)
	return &reply[wire.List[wire.TeamStatus]]{wire.List[wire.TeamStatus]{Items: append([]wire.TeamStatus{}, teams...)}}, err
}

func noTeam(name string) error {
	return problem(http.StatusNotFound, "there is no team %q that you may see; usher team lists those", name)
}

func (s *Server) getTeam(ctx context.Context, in *TeamName) (*reply[wire.TeamStatus], error) {
	teams, err := s.visibleTeams(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(teams, func(t wire.TeamStatus) bool { return t.Name == in.Name })
	if at < 0 {
		return nil, noTeam(in.Name)
	}
	return &reply[wire.TeamStatus]{teams[at]}, nil
}

func (s *Server) putTeam(ctx context.Context, in *putTeamInput) (*reply[wire.TeamStatus], error) {
	err := s.Admitter.PutTeam(ctx, in.Name, &in.Body)
	if fault, ok := errors.AsType[*quota.Fault](err); ok {
		return nil, invalid(fault.Field, "%s", fault.Message)
	}
	if err != nil {
		return nil, err
	}
	return s.getTeam(ctx, &in.TeamName)
}

func (s *Server) deleteTeam(ctx context.Context, in *TeamName) (*struct{}, error) {
	err := s.Admitter.PutTeam(ctx, in.Name, nil)
	if fault, ok := errors.AsType[*quota.Fault](err); ok {
		return nil, problem(http.StatusConflict, "team %s cannot be removed yet: %s; change that team first", in.Name, fault.Message)
	}
	if errors.Is(err, admit.ErrNoTeam) {
		err = noTeam(in.Name)
	}
	return nil, err
}

// teamForWindow checks the team that a window names, or else gives the caller's, if that is not the default one.
func (s *Server) teamForWindow(ctx context.Context, named string) (string, error) {
	if named == "" {
		own, err := s.callersTeam(ctx)
		if own == wire.DefaultTeam {
			own = ""
		}
		return own, err
	}
	teams, err := s.Admitter.Teams(ctx)
	if err == nil && named != wire.DefaultTeam && !slices.ContainsFunc(teams, func(t wire.TeamStatus) bool { return t.Name == named }) {
		err = invalid("team", "there is no team %q; usher team lists them", named)
	}
	return named, err
}
