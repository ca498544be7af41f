package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/queue"
)

// selectPage is how many requests one turn selects from.
const selectPage = 200

// turn is one step of one rollout. Each of its writes rests on the one before, and the first on its reading.
type turn struct {
	Runner
	rollout *Rollout
	at      course.Time
	reports map[string][]queue.ChangeReport // by request

	// These go with the next write.
	items []backstage.ItemWrite
	heard int
}

func (t *turn) take(ctx context.Context) error {
	r := t.rollout
	if r.Expired(t.at.Now) {
		return t.stored.Write(ctx, backstage.RolloutWrite{ID: r.ID, Was: r.Version, Version: newID()})
	}
	if r.Moving() && r.Selecting() {
		if err := t.selectSome(ctx); err != nil {
			return err
		}
		return t.stored.Write(ctx, t.encode(t.at.Now))
	}
	if err := t.followChanges(ctx); err != nil {
		return err
	}
	if err := t.prepareBatch(ctx); err != nil {
		return err
	}
	held, err := t.sendChanges(ctx)
	if err != nil {
		return err
	}
	return t.stored.Write(ctx, t.encode(r.Due(held, t.at)))
}

// selectSome reads the list newest first, and so never meets a request that was made after its first page.
func (t *turn) selectSome(ctx context.Context) error {
	r := t.rollout
	page, err := t.queue.List(ctx, r.Filter, r.Cursor, selectPage)
	if err != nil {
		return err
	}
	for _, request := range page.Items {
		move, err := t.move(ctx, r.Order, &request)
		if err != nil {
			return err
		}
		if move.Done {
			continue
		}
		item := r.Add(&request)
		if move.Skipped != "" {
			r.Skip(&item, move.Skipped)
		}
		t.items = append(t.items, writeOf(item, ""))
	}
	r.Cursor, r.Selected = page.Next, page.Next == ""
	return nil
}

// followChanges looks at the batch, and at any other request whose change has ended.
func (t *turn) followChanges(ctx context.Context) error {
	r := t.rollout
	requests := slices.Concat(r.Batch, slices.Collect(maps.Keys(t.reports)))
	slices.Sort(requests)
	items, err := t.ItemsOf(ctx, r.ID, slices.Compact(requests))
	if err != nil {
		return err
	}
	for _, item := range items {
		// Until the deadline, a change is only looked at when it is reported.
		if item.Change == "" || t.reports[item.Request] == nil && t.at.Clock.Before(r.Deadline) {
			continue
		}
		request, err := t.find(ctx, item.Request)
		if err != nil {
			return err
		}
		was := item
		r.Follow(&item, request, t.reports[item.Request], t.at)
		t.note(was, item)
	}
	if len(t.items) == 0 {
		return nil
	}
	// The next batch is drawn from what is stored.
	write := t.encode(time.Time{})
	if err := t.stored.Write(ctx, write); err != nil {
		return err
	}
	t.wrote(write)
	return nil
}

// prepareBatch stops a rollout whose revision has been retracted, and otherwise draws the next batch if it is time.
func (t *turn) prepareBatch(ctx context.Context) error {
	r := t.rollout
	if r.State == course.Running {
		why, err := t.Retraction(ctx, r.Pins)
		if err != nil {
			return err
		}
		if why != "" {
			r.Stop(why, t.at.Now)
		}
	}
	if !r.WantsBatch() {
		return nil
	}
	var next []course.Item
	for _, state := range r.Sources() {
		some, _, err := t.Items(ctx, r.ID, state, "", r.BatchSize)
		if err != nil {
			return err
		}
		next = append(next, some...)
	}
	r.BeginBatch(next, t.at)
	return nil
}

// sendChanges reports whether any request of the batch is held for another look.
func (t *turn) sendChanges(ctx context.Context) (held bool, _ error) {
	r := t.rollout
	items, err := t.ItemsOf(ctx, r.ID, r.Batch)
	if err != nil {
		return false, err
	}
	for _, item := range items {
		if item.Sent() {
			continue
		}
		sent, err := t.offerChange(ctx, item)
		if err != nil {
			return false, err
		}
		held = held || !sent && slices.Contains(r.Batch, item.Request)
	}
	return held, nil
}

func (t *turn) offerChange(ctx context.Context, item course.Item) (sent bool, _ error) {
	r, was := t.rollout, item
	request, err := t.find(ctx, item.Request)
	if err != nil {
		return false, err
	}
	sight, err := t.sight(ctx, request)
	if err != nil {
		return false, err
	}
	if !r.Consider(&item, sight, t.at) {
		t.note(was, item)
		return false, nil
	}
	move, err := t.moveOf(ctx, request)
	switch {
	case err != nil:
		return false, err
	case move.Refused != "":
		r.Refuse(&item, move.Refused)
	case move.Spec == nil:
		r.Skip(&item, "it has the revision already")
	default:
		switch err := t.send(ctx, item, request, *move.Spec); {
		case errors.Is(err, queue.ErrLimit):
			r.Refuse(&item, err.Error())
		case errors.Is(err, queue.ErrStale), errors.Is(err, queue.ErrEnded), errors.Is(err, queue.ErrNotFound):
			return false, nil // It is held. If it is the turn that is stale, its last write says so.
		default:
			return err == nil, err
		}
	}
	t.note(was, item)
	return false, nil
}

// moveOf gives what a request is to become: on the way back, just what it was.
func (t *turn) moveOf(ctx context.Context, request *queue.Request) (move Move, _ error) {
	if !t.rollout.Back {
		return t.move(ctx, t.rollout.Order, request)
	}
	before, err := t.stored.Before(ctx, t.rollout.ID, request.ID)
	if err == nil {
		err = json.Unmarshal([]byte(before), &move.Spec)
	}
	if err == nil {
		move.Refused, err = t.Retraction(ctx, move.Spec.Pins)
	}
	return move, err
}

// send changes a request and notes that in one step, so no request is changed twice. A refusal leaves the turn as it was.
func (t *turn) send(ctx context.Context, item course.Item, request *queue.Request, to queue.Spec) error {
	r, change := t.rollout, queue.Change{ID: newID(), Spec: to}
	before, from := r.Clone(), placeOf(item)
	r.Send(&item, change, t.at)
	noted := writeOf(item, from)
	if !r.Back {
		noted.Before = encodeJSON(request.Spec)
	}
	write := t.encode(time.Time{})
	write.Items = append(slices.Clip(write.Items), noted)
	sending := backstage.RolloutChange{Request: request.ID, State: request.State, Changes: request.Changes, Change: encodeJSON(change)}
	if err := t.stored.Change(ctx, sending, write); err != nil {
		r.Course = before
		return err
	}
	t.wrote(write)
	t.Sent(ctx, r, request, to)
	return nil
}

// find gives nil for a request that is forgotten.
func (t *turn) find(ctx context.Context, id string) (*queue.Request, error) {
	request, err := t.queue.Get(ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, nil
	}
	return &request, err
}

func (t *turn) note(was, item course.Item) {
	if item != was {
		t.items = append(t.items, writeOf(item, placeOf(was)))
	}
}

func writeOf(item course.Item, from string) backstage.ItemWrite {
	return backstage.ItemWrite{Request: item.Request, Record: encodeJSON(item), From: from, To: placeOf(item)}
}

func (t *turn) encode(due time.Time) backstage.RolloutWrite {
	write := t.rollout.encode(due)
	write.Items, write.Heard = t.items, t.heard
	return write
}

func (t *turn) wrote(write backstage.RolloutWrite) {
	t.rollout.Version, t.items, t.heard = write.Version, nil, 0
}
