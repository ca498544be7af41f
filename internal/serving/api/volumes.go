package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
)

const volumePage = 100

func (s *Server) volumeRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/volumes", Access: AnyCaller,
		ID: "list-volumes", Summary: "List volumes, by owner"}, s.listVolumes)
	handle(s, Route{Method: http.MethodDelete, Path: "/volumes/{name}", Access: AnyCaller, Status: http.StatusAccepted,
		ID: "remove-volume", Summary: "Remove a volume, with its files"}, s.removeVolume)
}

type listVolumesInput struct {
	Owner  string `query:"owner" maxLength:"255" doc:"By default the caller, or for an operator everyone."`
	Cursor string `query:"cursor" maxLength:"2000"`
}

type removeVolumeInput struct {
	Name    string `path:"name" maxLength:"128"`
	Force   bool   `query:"force" doc:"Also if a request holds it that is asleep, waits, or cannot reach it. That request gets an empty one."`
	IfState string `query:"if_state" enum:"making,in_use,kept,unavailable" doc:"Do nothing, and answer 409, unless the volume is in this state."`
}

func (s *Server) listVolumes(ctx context.Context, in *listVolumesInput) (*reply[wire.VolumePage], error) {
	cursor, err := decodeCursor(in.Cursor)
	if err != nil {
		return nil, err
	}
	owner, err := ownerFor(ctx, in.Owner)
	if err != nil {
		return nil, err
	}
	whose := &owner
	if in.Owner == "" && auth.From(ctx).Is(auth.Operator) {
		whose = nil
	}
	items, next, err := s.Volumes.List(ctx, whose, cursor, volumePage)
	return &reply[wire.VolumePage]{wire.VolumePage{Items: items, Next: encodeCursor(next)}}, err
}

func (s *Server) removeVolume(ctx context.Context, in *removeVolumeInput) (*reply[wire.Volume], error) {
	v, err := s.Volumes.Remove(ctx, in.Name, in.IfState, in.Force, auth.From(ctx).CanActFor)
	if err != nil {
		return nil, err
	}
	// The name will soon say nothing to anyone.
	s.changed(ctx, "/volumes/"+url.PathEscape(v.Name), fmt.Sprintf("owner=%q template=%q stage=%q force=%t", v.Owner, v.Template, v.Stage, in.Force))
	return &reply[wire.Volume]{v}, nil
}
