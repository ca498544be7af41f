package wire

// List is an answer that has all its items at once.
type List[T any] struct {
	Items []T `json:"items"`
}
