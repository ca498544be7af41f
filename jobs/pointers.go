package jobs

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func givenOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}
