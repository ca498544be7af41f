// Package machine turns a list of moves into a typed table on looplab/fsm. Code
// names an event, and the table gives the next state.
package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/looplab/fsm"
)

// Move says that an event leads from any of some states to another.
type Move[S, E ~string] struct {
	On   E
	From []S
	To   S
}

// Table holds no state of its own: the caller stores the outcome, so one table
// serves every record on every replica.
type Table[S, E ~string] struct {
	moves []Move[S, E]
	next  map[step[S, E]]S
}

type step[S, E ~string] struct {
	from S
	on   E
}

// New asks looplab/fsm once for the outcome of each move. Its machines keep a
// state and a lock, which a decision about a stored record has no use for.
func New[S, E ~string](moves ...Move[S, E]) Table[S, E] {
	var events fsm.Events
	for _, move := range moves {
		event := fsm.EventDesc{Name: string(move.On), Dst: string(move.To)}
		for _, from := range move.From {
			event.Src = append(event.Src, string(from))
		}
		events = append(events, event)
	}
	table, machine := Table[S, E]{moves: moves, next: map[step[S, E]]S{}}, fsm.NewFSM("", events, nil)
	for _, move := range moves {
		for _, from := range move.From {
			machine.SetState(string(from))
			err := machine.Event(context.Background(), string(move.On))
			if err != nil && !errors.As(err, &fsm.NoTransitionError{}) || S(machine.Current()) != move.To {
				panic(fmt.Sprintf("the table has two moves for %s when %s (%v)", move.On, from, err))
			}
			table.next[step[S, E]{from, move.On}] = S(machine.Current())
		}
	}
	return table
}

// Next returns the state that an event leads to, or an error if the table has no such move.
func (t Table[S, E]) Next(from S, on E) (S, error) {
	if to, ok := t.next[step[S, E]{from, on}]; ok {
		return to, nil
	}
	return from, fmt.Errorf("cannot %s when %s", on, from)
}

// Must is Next for a caller whose own fault a missing move would be.
func (t Table[S, E]) Must(from S, on E) S {
	to, err := t.Next(from, on)
	if err != nil {
		panic(err)
	}
	return to
}

// Allows reports whether some event leads from one state to another.
func (t Table[S, E]) Allows(from, to S) bool {
	return slices.ContainsFunc(t.moves, func(move Move[S, E]) bool { return move.To == to && slices.Contains(move.From, from) })
}

// Moves returns the moves in the order in which they were given. The caller must not change them.
func (t Table[S, E]) Moves() []Move[S, E] { return t.moves }

// Unreachable lists the states that moves start from but none leads to, however
// indirectly, from the first. The library accepts a misspelt state without a word.
func (t Table[S, E]) Unreachable(first S) (states []S) {
	reached := []S{first}
	for i := 0; i < len(reached); i++ {
		for _, move := range t.moves {
			if slices.Contains(move.From, reached[i]) && !slices.Contains(reached, move.To) {
				reached = append(reached, move.To)
			}
		}
	}
	for _, move := range t.moves {
		for _, from := range move.From {
			if !slices.Contains(reached, from) && !slices.Contains(states, from) {
				states = append(states, from)
			}
		}
	}
	return states
}
