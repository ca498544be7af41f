package console

import "fmt"

// tally counts things by their state, for a bar and its legend.
type tally struct {
	Total int
	Parts []tallyPart
}

// tallyPart is one state. X and Width are percentages of the bar.
type tallyPart struct {
	State    string
	Count    int
	X, Width string
	// Filter is the value of the parameter "state" that lists these.
	Filter string
}

// newTally has the states in the order given, without those that nothing is in.
func newTally(counts map[string]int, order ...string) (t tally) {
	for _, state := range order {
		t.Total += counts[state]
	}
	percent := func(n int) string { return fmt.Sprintf("%.3f%%", 100*float64(n)/float64(t.Total)) }
	before := 0
	for _, state := range order {
		if n := counts[state]; n > 0 {
			t.Parts = append(t.Parts, tallyPart{State: state, Count: n, X: percent(before), Width: percent(n), Filter: state})
			before += n
		}
	}
	return t
}
