package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/serving/webhook"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

var defaultWebhookEvents = []string{queue.Claimed, queue.EventDegraded, queue.EventOutputs, queue.EventApproval, endedEvents}

func (s *Server) webhookRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/webhooks", Access: Operator,
		ID: "list-webhooks", Summary: "List the webhooks, and how delivery to each is going"}, s.listWebhooks)
	handle(s, Route{Method: http.MethodPut, Path: "/webhooks/{name}", Access: Operator,
		ID: "put-webhook", Summary: "Add a webhook, or change one"}, s.putWebhook)
	handle(s, Route{Method: http.MethodDelete, Path: "/webhooks/{name}", Access: Operator,
		ID: "delete-webhook", Summary: "Remove a webhook"}, s.deleteWebhook)
}

// Webhooks is every webhook, without its secret.
type Webhooks wire.List[webhook.Status]

// WebhookRef names a webhook in a path.
type WebhookRef struct {
	Name string `path:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$" patternDescription:"at most 63 letters, digits, dots, dashes and underscores"`
}

type putWebhookInput struct {
	WebhookRef
	Body wire.Subscription
}

func (s *Server) listWebhooks(ctx context.Context, _ *struct{}) (*reply[Webhooks], error) {
	statuses, err := s.Webhooks.List(ctx)
	return &reply[Webhooks]{Webhooks{statuses}}, err
}

func (s *Server) putWebhook(ctx context.Context, in *putWebhookInput) (*reply[webhook.Hook], error) {
	body := in.Body
	if u, err := url.Parse(body.URL); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, invalid("url", "expected an address that starts with http:// or https://")
	}
	if err := checkTemplateFilter(body.Template); err != nil {
		return nil, err
	}
	if len(body.Events) == 0 {
		body.Events = defaultWebhookEvents
	}
	events, err := parseEventTypes("events", body.Events)
	if err != nil {
		return nil, err
	}
	hook, err := s.Webhooks.Put(ctx, webhook.Hook{
		Name: in.Name, URL: body.URL, Events: events, Secret: body.Secret,
		Owner: body.Owner, Template: body.Template, Labels: body.Labels,
	})
	return &reply[webhook.Hook]{hook}, err
}

func (s *Server) deleteWebhook(ctx context.Context, in *WebhookRef) (*struct{}, error) {
	return nil, s.Webhooks.Delete(ctx, in.Name)
}
