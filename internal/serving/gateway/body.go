package gateway

import (
	"bufio"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
)

// The lengths of bodies that state none.
const (
	chunked     = -1
	untilClosed = math.MaxInt64
)

type buffer [32 << 10]byte

// buffers spares the gateway a large allocation for every call.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

// body reads a message's body as it was written, chunk sizes and trailers
// included, and nothing of what follows it. It waits for no more than one byte,
// and can be read again after a deadline has interrupted it.
type body struct {
	from *bufio.Reader
	// left counts the bytes of data before next, which is nil at the body's end.
	left int64
	next step
	// size is that of the chunk whose first line is being read.
	size int64
}

// step takes one byte of a chunked body's framing, and reports whether it is in
// place. It moves the body on to the step for the next byte.
type step func(b *body, c byte) bool

func newBody(from *bufio.Reader, length int64) body {
	if length == chunked {
		return body{from: from, next: firstDigit}
	}
	return body{from: from, left: length}
}

func (b *body) ended() bool { return b.left == 0 && b.next == nil }

// Read gives io.EOF only if the connection ends before the body does.
func (b *body) Read(p []byte) (int, error) {
	if b.left > 0 && (b.next == nil || b.from.Buffered() == 0 && b.left > int64(b.from.Size())) {
		n, err := b.from.Read(p[:min(b.left, int64(len(p)))])
		b.left -= int64(n)
		return n, err
	}
	if _, err := b.from.Peek(1); err != nil {
		return 0, err
	}
	arrived, _ := b.from.Peek(min(b.from.Buffered(), len(p)))
	n, err := b.scan(arrived)
	_, _ = io.ReadFull(b.from, p[:n]) // they are in the buffer
	return n, err
}

// scan returns how many of the bytes belong to the body.
func (b *body) scan(arrived []byte) (n int, err error) {
	for n < len(arrived) && !b.ended() {
		if data := min(b.left, int64(len(arrived)-n)); data > 0 {
			n, b.left = n+int(data), b.left-data
		} else if b.next(b, arrived[n]) {
			n++
		} else {
			b.next = func(*body, byte) bool { return false }
			return n, malformed("the chunks of the body are not well formed")
		}
	}
	return n, nil
}

// appendArrived adds what can be read without waiting, so that a short message
// leaves in one write. An error comes again with the next Read.
func (b *body) appendArrived(head []byte) []byte {
	if b.ended() || b.from.Buffered() == 0 {
		return head
	}
	message := slices.Grow(head, b.from.Buffered())[:len(head)+b.from.Buffered()]
	n, _ := b.Read(message[len(head):])
	return message[:len(head)+n]
}

// copyTo passes on each piece as it comes, and tells the two ends' errors apart.
func (b *body) copyTo(write func([]byte) error) (readErr, writeErr error) {
	if b.ended() {
		return nil, nil
	}
	space := buffers.Get().(*buffer)
	defer buffers.Put(space)
	for !b.ended() && readErr == nil && writeErr == nil {
		var n int
		if n, readErr = b.Read(space[:]); n > 0 {
			writeErr = write(space[:n])
		}
	}
	return readErr, writeErr
}

func hexDigit(c byte) int64 {
	if 'A' <= c && c <= 'F' {
		c += 'a' - 'A'
	}
	return int64(strings.IndexByte("0123456789abcdef", c))
}

func firstDigit(b *body, c byte) bool {
	b.size, b.next = hexDigit(c), nextDigit
	return b.size >= 0
}

func nextDigit(b *body, c byte) bool {
	digit := hexDigit(c)
	if digit < 0 {
		return afterSize(b, c)
	}
	fits := b.size <= math.MaxInt64>>4
	b.size = b.size<<4 + digit
	return fits
}

func afterSize(b *body, c byte) bool {
	switch c {
	case ' ', '\t':
		b.next = afterSize
	case ';':
		b.next = restOfLine(beginData)
	case '\r':
		b.next = beginData
	default:
		return false
	}
	return true
}

// restOfLine passes over an extension or a trailer. lineFeed takes its last byte.
func restOfLine(lineFeed step) step {
	return func(b *body, c byte) bool {
		if c == '\r' {
			b.next = lineFeed
		}
		return c != '\n'
	}
}

func beginData(b *body, c byte) bool {
	if c != '\n' {
		return false
	}
	if b.left, b.next = b.size, endData; b.size == 0 {
		b.next = beginTrailer
	}
	return true
}

func endData(b *body, c byte) bool {
	b.next = lineFeedThen(firstDigit)
	return c == '\r'
}

func beginTrailer(b *body, c byte) bool {
	if b.next = restOfLine(lineFeedThen(beginTrailer)); c == '\r' {
		b.next = lineFeedThen(nil)
	}
	return c != '\n'
}

func lineFeedThen(next step) step {
	return func(b *body, c byte) bool {
		b.next = next
		return c == '\n'
	}
}
