package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const pausedSetting = "paused"

func (s *Server) settingRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/queue/settings", Access: Operator,
		ID: "list-settings", Summary: "List the limits, weights and other rules of the waiting list"}, s.listSettings)
	handle(s, Route{Method: http.MethodPut, Path: "/queue/settings/{name}", Access: Operator,
		ID: "set-setting", Summary: "Change a rule, for all or for one owner or template"}, s.putSetting)
	handle(s, Route{Method: http.MethodDelete, Path: "/queue/settings/{name}", Access: Operator,
		ID: "unset-setting", Summary: "Put a rule back to its default"}, s.deleteSetting)
	handle(s, Route{Method: http.MethodPost, Path: "/queue/pause", Access: Operator,
		ID: "pause-queue", Summary: "Admit nothing, or nothing of one template"}, s.pause)
	handle(s, Route{Method: http.MethodPost, Path: "/queue/resume", Access: Operator,
		ID: "resume-queue", Summary: "Undo a pause"}, s.resume)
}

// SettingRef names a rule, and whom it is for.
type SettingRef struct {
	Name     string `path:"name"`
	Owner    string `query:"owner" maxLength:"255" doc:"For this owner alone."`
	Template string `query:"template" maxLength:"255" doc:"For this template alone."`
}

type putSettingInput struct {
	SettingRef
	Body wire.SettingValue
}

func (s *Server) listSettings(ctx context.Context, _ *struct{}) (*reply[wire.Settings], error) {
	settings, err := s.Queue.Settings(ctx)
	return &reply[wire.Settings]{wire.Settings{Items: settings.All()}}, err
}

func (s *Server) putSetting(ctx context.Context, in *putSettingInput) (*reply[wire.Settings], error) {
	if in.Body.Value == "" {
		return nil, invalid("value", "it cannot be empty; DELETE puts a setting back to its default")
	}
	return s.changeSetting(ctx, in.SettingRef, string(in.Body.Value))
}

func (s *Server) deleteSetting(ctx context.Context, in *SettingRef) (*reply[wire.Settings], error) {
	return s.changeSetting(ctx, *in, "")
}

type pauseInput struct{ Body *wire.Pause }

func (in *pauseInput) setting() SettingRef {
	ref := SettingRef{Name: pausedSetting}
	if in.Body != nil {
		ref.Template = in.Body.Template
	}
	return ref
}

func (s *Server) pause(ctx context.Context, in *pauseInput) (*reply[wire.Settings], error) {
	return s.changeSetting(ctx, in.setting(), "true")
}

func (s *Server) resume(ctx context.Context, in *pauseInput) (*reply[wire.Settings], error) {
	return s.changeSetting(ctx, in.setting(), "")
}

// changeSetting sets a rule, or with no value unsets it.
func (s *Server) changeSetting(ctx context.Context, ref SettingRef, value string) (*reply[wire.Settings], error) {
	if err := ref.check(); err != nil {
		return nil, err
	}
	if ref.Template != "" && value != "" {
		if err := s.checkTemplateName(ctx, ref.Template); err != nil {
			return nil, err
		}
	}
	if err := s.Queue.Set(ctx, ref.Name, ref.Owner+ref.Template, value); err != nil {
		return nil, inField("value", err)
	}
	return s.listSettings(ctx, nil)
}

func (ref SettingRef) check() error {
	var names []string
	for _, setting := range (queue.Settings{}).All() {
		names = append(names, setting.Name)
		switch {
		case setting.Name != ref.Name:
		case ref.Owner != "" && setting.Per != "owner":
			return invalid("owner", "%s cannot be set for one owner", ref.Name)
		case ref.Template != "" && setting.Per != "template":
			return invalid("template", "%s cannot be set for one template", ref.Name)
		default:
			return nil
		}
	}
	return problem(http.StatusNotFound, "there is no setting %q%s", ref.Name, spelling.DidYouMean(ref.Name, names))
}

// checkTemplateName keeps a misspelt pause from seeming to have worked.
func (s *Server) checkTemplateName(ctx context.Context, name string) error {
	template, err := s.Templates.Resolve(ctx, name)
	switch {
	case errors.Is(err, templates.ErrNotFound):
		return invalid("template", "%v", err)
	case err == nil && template.Name != name:
		return invalid("template", "a setting is for all revisions; name the template as %q", template.Name)
	}
	return nil // a retracted template may still have requests waiting
}
