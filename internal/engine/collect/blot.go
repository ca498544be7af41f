package collect

import (
	"bytes"
	"strings"

	"github.com/usherq/usher/internal/access/sensitive"
)

// shortestBlotted keeps a short secret from spoiling data that holds the same bytes by chance.
const shortestBlotted = 8

// blotter overwrites secrets in files. It keeps their length, which binary formats depend on.
type blotter struct {
	secrets [][]byte
	longest int
}

func newBlotter(secrets sensitive.Secrets) (b blotter) {
	for _, secret := range secrets {
		if len(secret) >= shortestBlotted {
			b.secrets, b.longest = append(b.secrets, []byte(secret)), max(b.longest, len(secret))
		}
	}
	return b
}

// mark extends marks, which says for the data's first bytes whether each belongs to a secret.
func (b blotter) mark(data []byte, marks []bool) []bool {
	for _, secret := range b.secrets {
		for at := 0; ; {
			i := bytes.Index(data[at:], secret)
			if i < 0 {
				break
			}
			marks = append(marks, make([]bool, len(data)-len(marks))...)
			for n := range secret {
				marks[at+i+n] = true
			}
			at += i + len(secret)
		}
	}
	return marks
}

// blot overwrites the marked bytes, and reports whether there were any.
func blot(data []byte, marks []bool) (blotted bool) {
	for i, marked := range marks[:min(len(marks), len(data))] {
		if marked {
			data[i], blotted = '*', true
		}
	}
	return blotted
}

func (b blotter) text(text string) string {
	for _, secret := range b.secrets {
		text = strings.ReplaceAll(text, string(secret), strings.Repeat("*", len(secret)))
	}
	return text
}
