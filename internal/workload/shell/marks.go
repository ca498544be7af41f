package shell

import (
	"bytes"
	"strconv"
)

const (
	// markStart is in no UTF-8 text, so that a prompt is never held back as the start of a mark.
	markStart  = 0xff
	markDigits = 10
)

// marked is an output in which the shell has put marks, each with a number.
type marked struct {
	mark []byte
	held []byte
}

func newMarked(mark string) *marked { return &marked{mark: append([]byte{markStart}, mark...)} }

func (m *marked) add(data []byte) { m.held = append(m.held, data...) }

// next takes the output up to the next mark, and that mark if it is whole.
func (m *marked) next() (output []byte, number int, found bool) {
	at := bytes.Index(m.held, m.mark)
	if end := at + len(m.mark) + markDigits; at >= 0 && end <= len(m.held) {
		number, _ = strconv.Atoi(string(m.held[end-markDigits : end])) // Only the task itself could forge one.
		output, m.held = m.held[:at], m.held[end:]
		return output, number, true
	}
	if at < 0 {
		if at = bytes.LastIndexByte(m.held, markStart); at < 0 || !bytes.HasPrefix(m.mark, m.held[at:]) {
			at = len(m.held)
		}
	}
	output, m.held = m.held[:at], m.held[at:]
	return output, 0, false
}
