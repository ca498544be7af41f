package console

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/serving/api"
)

// filter returns what was typed to narrow a list of requests, without the spaces that pasting adds.
func (v *visit) filter() url.Values {
	filter := url.Values{}
	for name, separator := range map[string]string{"owner": "", "template": ":", "label": "="} {
		value := strings.TrimSpace(v.query.Get(name))
		if left, right, found := strings.Cut(value, separator); found {
			value = strings.TrimSpace(left) + separator + strings.TrimSpace(right)
		}
		if value != "" {
			filter.Set(name, value)
		}
	}
	return filter
}

// withParameter returns a copy of a query with one more parameter, unless that is empty.
func withParameter(query url.Values, name, value string) url.Values {
	if query = maps.Clone(query); value != "" {
		query.Set(name, value)
	}
	return query
}

// badFilter returns why the API refused what was typed, which the page shows beside it, or "".
func badFilter(err error) string {
	return refusedWith(err, http.StatusUnprocessableEntity, http.StatusForbidden)
}

// refusedWith returns the API's words if it refused with one of the statuses, or else "".
func refusedWith(err error, statuses ...int) string {
	if refused, ok := errors.AsType[*api.Problem](err); ok && slices.Contains(statuses, refused.Status) {
		return refused.Detail
	}
	return ""
}
