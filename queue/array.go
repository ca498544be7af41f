package queue

import (
	"context"
	"encoding/json"
	"iter"
	"strconv"
	"strings"
)

const (
	// mostRowBytes bounds what an array stores of its members before their turn.
	mostRowBytes = 32 << 20
	// One script stores up to rowsBatch rows, and stops early at rowsBatchBytes.
	rowsBatch, rowsBatchBytes = 1000, 256 << 10
	// recordBytes is what a request is taken to store beside its inputs and labels.
	recordBytes  = 600
	rowSeparator = "\x01"
)

// Members counts the members of an array. Running is all that have been admitted and have not ended.
type Members struct {
	Total     int `json:"total"`
	Waiting   int `json:"waiting"`
	Running   int `json:"running"`
	Completed int `json:"completed"`
	Failed    int `json:"failed"`
	Released  int `json:"released"`
}

func readMembers(r *record) *Members {
	if !r.has("total") {
		return nil
	}
	return &Members{
		Total: r.int("total"), Waiting: r.int("members_behind") + r.int("members_waiting"), Running: r.int("members_running"),
		Completed: r.int("members_completed"), Failed: r.int("members_failed"), Released: r.int("members_released"),
	}
}

// rows is an array's members as lua/lib/members.lua reads them.
type rows struct {
	texts []string
	// bytes is the size of the rows, and fullBytes that of the records which they will become.
	bytes, fullBytes int
}

func encodeRows(members iter.Seq2[Spec, error]) (rows, error) {
	var all rows
	var first []string
	for member, err := range members {
		if err != nil {
			return all, err
		}
		parts := append([]string{member.Shape}, splitInputs(member.Inputs)...)
		switch {
		case member.Shape == "" || len(parts) == 1 || first != nil && len(parts) != len(first):
			return all, refuse(ErrInvalid, "member %d needs a shape, and as many inputs as the others", len(all.texts))
		case first == nil:
			first = parts
		default:
			for i := range parts {
				if parts[i] == first[i] {
					parts[i] = ""
				}
			}
		}
		row := strings.Join(parts, rowSeparator)
		all.texts, all.bytes, all.fullBytes = append(all.texts, row), all.bytes+len(row)+2, all.fullBytes+len(member.Inputs)+recordBytes
		if all.bytes > mostRowBytes {
			return all, refuse(ErrInvalid, "the inputs in which the members differ come to over %d MiB; submit fewer at a time", mostRowBytes>>20)
		}
	}
	if first == nil {
		return all, refuse(ErrInvalid, "an array needs at least one member")
	}
	return all, nil
}

// splitInputs cuts a JSON object after each of its values. It returns nothing for any other text.
func splitInputs(inputs string) (parts []string) {
	decoder := json.NewDecoder(strings.NewReader(inputs))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	var value json.RawMessage
	from := int64(0)
	for decoder.More() {
		if _, err := decoder.Token(); err != nil || decoder.Decode(&value) != nil {
			return nil
		}
		parts, from = append(parts, inputs[from:decoder.InputOffset()]), decoder.InputOffset()
	}
	return append(parts, inputs[from:])
}

type rowsArgs struct {
	ID    string `json:"id"`
	Owner string `json:"owner"`
	From  int    `json:"from"`
	Bytes int    `json:"bytes"`
	Drop  bool   `json:"drop"`
}

type membersArgs struct {
	Parent string `json:"parent"`
	State  string `json:"state,omitempty"`
	From   int    `json:"from"`
	Limit  int    `json:"limit"`
}

type membersReply struct {
	Total    int       `reply:"total"`
	Exact    bool      `reply:"exact"`
	Next     string    `reply:"next"`
	Requests []Request `reply:"requests"`
}

var (
	rowsScript    = newScript[rowsArgs, done]("rows")
	membersScript = newScript[membersArgs, membersReply]("members")
)

// submitArray stores the rows a few at a time, so that Redis serves others in between, and then the array.
func (q *Queue) submitArray(ctx context.Context, s Submission, args submitArgs) (submitReply, error) {
	all, err := encodeRows(s.Each)
	if err != nil {
		return submitReply{}, err
	}
	// This does nothing once the array is stored. If it fails, the rows expire.
	defer func() { _ = rowsScript.do(context.WithoutCancel(ctx), q, rowsArgs{ID: args.ID, Drop: true}) }()
	args.Total, args.RowBytes, args.MaxRunning = len(all.texts), all.bytes, s.MaxRunning
	need := all.bytes + all.fullBytes + args.Total*len(args.Labels)
	for from := 0; from < args.Total; {
		var batch []any
		for size := 0; from+len(batch) < args.Total && len(batch) < rowsBatch && size < rowsBatchBytes; {
			row := all.texts[from+len(batch)]
			batch, size = append(batch, row), size+len(row)
		}
		if _, err := rowsScript.run(ctx, q, rowsArgs{ID: args.ID, Owner: s.Owner, From: from, Bytes: need}, batch...); err != nil {
			return submitReply{}, err
		}
		from += len(batch)
	}
	return q.store(ctx, args, s.Inputs)
}

// listMembers is List for a filter with a parent. Its cursor is an index.
func (q *Queue) listMembers(ctx context.Context, filter Filter, cursor string, limit int) (Page, error) {
	page := Page{Next: cursor}
	for limit = pageSize(limit); ; {
		args := membersArgs{Parent: filter.Parent, State: filter.State, Limit: min(limit-len(page.Items), longestRead)}
		if page.Next != "" {
			from, err := strconv.ParseUint(page.Next, 10, 31)
			if err != nil {
				return Page{}, refuseCursor(cursor)
			}
			args.From = int(from)
		}
		reply, err := membersScript.run(ctx, q, args)
		if err != nil {
			return Page{}, err
		}
		page = Page{Items: append(page.Items, reply.Requests...), Total: reply.Total, Exact: reply.Exact, Next: reply.Next}
		if page.Next == "" || len(page.Items) == limit || len(reply.Requests) < args.Limit {
			return page, nil
		}
	}
}
