package wire

// MemberList is the members of a set, in order.
type MemberList struct {
	Items []string `json:"items"`
}

// Removal says how many entries a call removed.
type Removal struct {
	Removed int `json:"removed"`
}
