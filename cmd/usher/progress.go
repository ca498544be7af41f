package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

const (
	barWidth  = 20
	clearLine = "\r\x1b[K"
	// logEvery keeps the log of a long run in CI short.
	logEvery = 10 * time.Second
)

// tally counts runs by how they stand. An array counts as its members.
type tally struct{ total, completed, claimed, failed, released, asleep, running, waiting int }

// add counts a request in, or with a sign of -1 out again.
func (t *tally) add(r *wire.Request, sign int) {
	if m := r.Members; m != nil {
		t.total += sign * m.Total
		t.completed += sign * m.Completed
		t.failed += sign * m.Failed
		t.released += sign * m.Released
		t.running += sign * m.Running
		t.waiting += sign * m.Waiting
		return
	}
	t.total += sign
	switch r.State {
	case queue.Completed:
		t.completed += sign
	case queue.Claimed:
		t.claimed += sign
	case queue.Failed:
		t.failed += sign
	case queue.Released:
		t.released += sign
	case queue.Asleep:
		t.asleep += sign
	case queue.Waiting:
		t.waiting += sign
	default:
		t.running += sign
	}
}

func (t tally) over() int { return t.completed + t.claimed + t.failed + t.released + t.asleep }

func (t tally) String() string {
	text := fmt.Sprintf("%d of %d completed", t.completed, t.total)
	names := []string{"claimed", "failed", "released", "asleep", "running", "waiting"}
	for i, count := range []int{t.claimed, t.failed, t.released, t.asleep, t.running, t.waiting} {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, names[i])
		}
	}
	return text
}

// progressBar keeps one line of a terminal current, and adds a line now and then to anything else.
type progressBar struct {
	*app
	started, logged time.Time
	shown           string
}

func newProgressBar(a *app) *progressBar { return &progressBar{app: a, started: time.Now()} }

func (b *progressBar) draw(sum tally, reason string) {
	filled := barWidth * sum.over() / max(sum.total, 1)
	text := plain(fmt.Sprintf("[%s%s] %s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), joinParts(": ", sum.String(), reason)))
	line := []rune(fmt.Sprintf("%7s  %s", brief(time.Since(b.started)), text))
	switch width := terminalWidth(b.stderr); {
	case b.json:
	case width > 0: // a line that wrapped could not be drawn over
		fmt.Fprint(b.stderr, clearLine+string(line[:min(len(line), width-1)]))
	case text != b.shown && time.Since(b.logged) >= logEvery:
		b.shown, b.logged = text, time.Now()
		b.note("%s", string(line))
	}
}

func (b *progressBar) finish(sum tally) {
	b.logged = time.Time{}
	if b.draw(sum, ""); !b.json && terminalWidth(b.stderr) > 0 {
		b.note("")
	}
}

// terminalWidth is 0 for what is not a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return max(width, 0)
}
