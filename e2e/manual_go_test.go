package e2e

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/store/redisconn"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// tryGo runs the copy below, having made sure that it is the page's.
func tryGo(t *testing.T, p *page) {
	if source, _ := os.ReadFile("manual_go_test.go"); !strings.Contains(string(source), p.Take("func askForGuestbook")) {
		t.Fatal("the page's example is not the one that this test runs")
	}
	u := startWithGuestbook(t)
	client, err := redisconn.Open(u.Stack.RedisURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	r, err := askForGuestbook(ctx, client, "{"+u.Name+"}:")
	if err != nil || r.State != queue.Claimed {
		t.Fatalf("got %+v, %v", r, err)
	}
	wantMention(t, fetchRoute(t, r.Outputs["url"].(string)), "Hello")
}

func askForGuestbook(ctx context.Context, client redis.UniversalClient, prefix string) (queue.Request, error) {
	store := templates.NewStore(client, prefix)
	list, err := queue.New(queue.Options{Redis: client, Prefix: prefix})
	if err != nil {
		return queue.Request{}, err
	}
	go list.Run(ctx, nil) // lets Await hear of a change at once

	template, err := store.Resolve(ctx, "guestbook")
	if err != nil {
		return queue.Request{}, err
	}
	inputs, err := template.Bind(map[string]json.RawMessage{"title": []byte(`"Hello"`)})
	if err != nil {
		return queue.Request{}, err
	}
	request, _, err := list.Submit(ctx, queue.Submission{Owner: "ana", Spec: queue.Spec{
		Template: template.Name, Revision: template.Revision, Pins: template.Pins,
		Inputs: string(inputs), Shape: template.Shape(inputs, "ana"),
	}})
	if err != nil {
		return queue.Request{}, err
	}
	return list.Await(ctx, request.ID, func(r queue.Request) bool { return r.State == queue.Claimed || r.Ended() })
}
