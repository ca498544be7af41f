package api

import "encoding/base64"

// encodeCursor makes a place in a store's list, which may hold any byte, fit for a query.
func encodeCursor(place string) string { return base64.RawURLEncoding.EncodeToString([]byte(place)) }

func decodeCursor(cursor string) (string, error) {
	place, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return "", invalid("cursor", "give the value of next from the page before")
	}
	return string(place), nil
}
