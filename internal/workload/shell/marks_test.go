package shell

import (
	"slices"
	"testing"
)

func TestMarksAreFoundHoweverTheOutputIsCut(t *testing.T) {
	const mark = "ABCDEFGH"
	stream := []byte("\xffABCDEFGH0000000042" + "a\xffABC\xff\xffb\xff" + "\xffABCDEFGH0000000007")
	for size := 1; size <= len(stream); size++ {
		m := newMarked(mark)
		var all []byte
		var numbers []int
		for piece := range slices.Chunk(stream, size) {
			m.add(piece)
			for {
				output, number, found := m.next()
				if all = append(all, output...); !found {
					break
				}
				numbers = append(numbers, number)
			}
		}
		if string(all) != "a\xffABC\xff\xffb\xff" || !slices.Equal(numbers, []int{42, 7}) {
			t.Errorf("in pieces of %d: got %q and %v", size, all, numbers)
		}
	}
}

func TestAPromptIsNotHeldBack(t *testing.T) {
	m := newMarked("ABCDEFGH")
	m.add([]byte("größe? A"))
	if output, _, _ := m.next(); string(output) != "größe? A" {
		t.Errorf("got %q", output)
	}
}
