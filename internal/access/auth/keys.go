package auth

// keys builds this package's Redis keys from an installation's prefix.
type keys string

// invitations is a sorted set of IDs, scored by expiry in ms.
func (k keys) invitations() string { return string(k) + "invitations" }

// invitation is a hash that expires with the invitation.
func (k keys) invitation(id string) string { return string(k) + "invitation:" + id }

// seats is the set of an invitation's guests who have typed a name or made a request.
func (k keys) seats(id string) string { return k.invitation(id) + ":seats" }

// roster is a hash of the names in an invitation, as JSON, by owner.
func (k keys) roster(id string) string { return k.invitation(id) + ":roster" }

// identityKey holds the key that vouches for guests' identities. It never changes.
func (k keys) identityKey() string { return string(k) + "guests:key" }

// rate holds the time at which an owner's allowance is whole again.
func (k keys) rate(owner string) string { return string(k) + "rate:" + owner }

// names is a hash of the issuers' accounts, by the owner's name that each has taken.
func (k keys) names() string { return string(k) + "oidc:names" }

// accounts is the reverse of names. It counts only where names agrees.
func (k keys) accounts() string { return string(k) + "oidc:accounts" }

// session holds a sign-in at the issuer, encrypted, and expires with it.
func (k keys) session(token string) string { return string(k) + "oidc:session:" + digest(token) }

// refreshing exists while a replica refreshes the session, and briefly after one has failed to.
func (k keys) refreshing(token string) string { return k.session(token) + ":refreshing" }
