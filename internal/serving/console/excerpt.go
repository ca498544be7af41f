package console

import (
	"cmp"
	"net/http"
	"strconv"
)

// tableRows is the length of a table that has a page to itself.
const tableRows = 50

// excerpt is one page of a list that the API gives whole.
type excerpt[T any] struct {
	Total int
	Items []T
	Next  string
}

// excerptOf returns the rows from the page's cursor on, which is how many come before them.
func excerptOf[T any](v *visit, all []T) (excerpt[T], error) {
	from, err := strconv.Atoi(cmp.Or(v.query.Get("cursor"), "0"))
	if err != nil || from < 0 {
		return excerpt[T]{}, problem(http.StatusUnprocessableEntity, "this list has no such page; go back to its first")
	}
	e := excerpt[T]{Total: len(all), Items: all[min(from, len(all)):]}
	if len(e.Items) > tableRows {
		e.Items, e.Next = e.Items[:tableRows], strconv.Itoa(from+tableRows)
	}
	return e, nil
}
