package api

import (
	"context"
	"maps"
	"slices"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// One removal looks through so many pages of each state, and names so many requests.
const usersPages, usersPage, mostUsersNamed = 20, 500, 500

// usersOf finds the live requests that have a stage of a kind, or will have.
func (s *Server) usersOf(ctx context.Context, kind string) (wire.ModuleUsers, error) {
	users, counted := wire.ModuleUsers{Items: []wire.GraphNode{}}, map[string]bool{}
	for _, state := range []string{queue.Claimed, queue.Asleep, queue.Stopping, queue.Pending, queue.Starting, queue.Waiting} {
		cursor := ""
		for range usersPages {
			page, err := s.Queue.List(ctx, queue.Filter{State: state}, cursor, usersPage)
			if err != nil {
				return users, err
			}
			for _, r := range page.Items {
				if !counted[r.ID] && s.usesKind(ctx, &r, kind) {
					counted[r.ID] = true
					users.Items = append(users.Items, graphNodeOf(&r))
				}
			}
			if cursor = page.Next; cursor == "" {
				break
			}
		}
		users.Incomplete = users.Incomplete || cursor != ""
	}
	users.Total, users.Items = len(users.Items), users.Items[:min(len(users.Items), mostUsersNamed)]
	return users, nil
}

// usesKind looks at the stages that exist too: one that a change has dropped is still to be destroyed.
func (s *Server) usesKind(ctx context.Context, r *queue.Request, kind string) bool {
	for stage := range maps.Values(r.Stages) {
		if stage.Kind == kind {
			return true
		}
	}
	return slices.ContainsFunc([]string{r.Pins, r.Newest().Pins}, func(pins string) bool {
		template, err := s.Templates.Pinned(ctx, pins)
		return err == nil && slices.ContainsFunc(template.Stages, func(stage *templates.Stage) bool { return stage.Kind == kind })
	})
}
