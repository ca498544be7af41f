package templates

import "slices"

// addMissingMark puts a byte order mark before UTF-16 that lacks one. The first
// release took such files, knowing them by the zero bytes of their first two
// characters, and the revisions that it stored must still open. Nothing that is
// pushed now passes through here.
func addMissingMark(data []byte) []byte {
	switch {
	case len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		return slices.Concat([]byte{0xff, 0xfe}, data)
	case len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		return slices.Concat([]byte{0xfe, 0xff}, data)
	}
	return data
}
