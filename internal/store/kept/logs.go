package kept

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Log is one stream of one task, as an allocation left it.
type Log struct {
	Holder string `json:"-"`
	// Order sorts a request's logs. It has no dot, and nor has Stage or Allocation.
	Order      string `json:"-"`
	Stage      string `json:"-"`
	Allocation string `json:"-"`
	// Part tells the allocation's streams apart.
	Part int `json:"-"`
	// Change is set on the log of a run that was undone with that change.
	Change string `json:"-"`

	// These are the object's first line, so only ReadLog gives them.
	Task   string `json:"task"`
	Stream string `json:"stream"`
}

const logName = "log %s %s %s %03d %s"

func (l Log) key() string {
	name := fmt.Sprintf(logName, l.Order, l.Stage, l.Allocation, l.Part, "-"+l.Change)
	return l.Holder + "/" + strings.ReplaceAll(name, " ", ".")
}

// PutLog keeps a text that has been masked already.
func (s *Store) PutLog(ctx context.Context, log Log, text string) error {
	head, _ := json.Marshal(log) // Texts can be encoded.
	return s.put(ctx, log.key(), io.MultiReader(bytes.NewReader(head), strings.NewReader("\n"), strings.NewReader(text)), int64(len(head)+1+len(text)), 0)
}

// Logs lists a holder's logs, oldest first.
func (s *Store) Logs(ctx context.Context, holder string) (logs []Log, _ error) {
	objects, err := s.list(ctx, holder)
	for _, object := range objects {
		l := Log{Holder: holder}
		if _, err := fmt.Sscanf(strings.ReplaceAll(object.Name, ".", " "), logName, &l.Order, &l.Stage, &l.Allocation, &l.Part, &l.Change); err == nil {
			l.Change = strings.TrimPrefix(l.Change, "-")
			logs = append(logs, l)
		}
	}
	return logs, err
}

// TrimLogs removes a stage's logs but for those of its last so many allocations.
func (s *Store) TrimLogs(ctx context.Context, holder, stage string, allocations int) error {
	logs, err := s.Logs(ctx, holder)
	var spared []string
	for _, log := range slices.Backward(logs) {
		switch {
		case log.Stage != stage || slices.Contains(spared, log.Allocation):
		case len(spared) < allocations:
			spared = append(spared, log.Allocation)
		default:
			err = errors.Join(err, s.remove(ctx, log.key()))
		}
	}
	return err
}

// ReadLog fills in the log's task and stream, and yields its lines if it is then wanted.
// A log that has been removed since it was listed is empty.
func (s *Store) ReadLog(ctx context.Context, log *Log, wanted func() bool, yield func(string) error) error {
	body, err := s.get(ctx, log.key(), 0)
	if missing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReader(body)
	head, err := lines.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(head, log)
	}
	if err != nil || !wanted() {
		return ofStore(err)
	}
	for {
		line, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return ofStore(err)
		}
		if line == "" {
			return nil
		}
		if err := yield(Text(line)); err != nil {
			return err
		}
	}
}

// Text is a line of a log without its end, and as valid UTF-8.
func Text(line string) string {
	return strings.ToValidUTF8(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), "\uFFFD")
}
