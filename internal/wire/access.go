package wire

import "time"

// NewToken is the body of POST /tokens.
type NewToken struct {
	Subject     string   `json:"subject" doc:"The holder, and the owner of their requests."`
	Roles       []string `json:"roles,omitempty"`
	Groups      []string `json:"groups,omitempty"`
	OwnerPrefix string   `json:"owner_prefix,omitempty" doc:"The holder may act for owners whose names begin with this."`
	Templates   []string `json:"templates,omitempty" doc:"Patterns of the names that an author may push and read."`
	MaxPriority int      `json:"max_priority,omitempty"`
	TTL         Scalar   `json:"ttl" doc:"How long it lasts, such as 24h."`
}

// Token is a token that was just issued. Usher keeps no copy.
type Token struct {
	Token     string    `json:"token"`
	Subject   string    `json:"subject"`
	ExpiresAt time.Time `json:"expires_at"`
}

// NewInvitation is the body of POST /invitations.
type NewInvitation struct {
	Template string    `json:"template" minLength:"1" example:"workshop:stable"`
	Seats    int       `json:"seats,omitempty" minimum:"1" maximum:"1000000"`
	TTL      Scalar    `json:"ttl" doc:"How long it lasts, such as 4h."`
	Class    string    `json:"class,omitempty" example:"bio-101" doc:"A guest is the same owner in every invitation of a class. Without names, guests type theirs."`
	Names    []Student `json:"names,omitempty" doc:"In place of seats: one for each, with a link of its own."`
}

// Invitation lets a number of browsers, with no sign-in, each have one live
// request of a template.
type Invitation struct {
	ID        string    `json:"id"`
	Template  string    `json:"template"`
	Seats     int       `json:"seats"`
	Taken     int       `json:"taken"`
	By        string    `json:"by"`
	Class     string    `json:"class,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
}

// InvitationLink is an invitation that was just made.
type InvitationLink struct {
	Invitation
	Path   string `json:"path,omitempty" doc:"The link, after the address of Usher. It is shown only once."`
	Roster []Seat `json:"roster,omitempty" doc:"For a list of names, in place of path: their seats, in the same order."`
}

// Invitations is those in force, soonest to expire first.
type Invitations struct {
	Total int          `json:"total"`
	Items []Invitation `json:"items"`
}

// Revocation says what withdrawing an invitation ended.
type Revocation struct {
	Released int `json:"released" doc:"How many guests' requests were released."`
}
