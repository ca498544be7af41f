package auth

// Imports says what an author who is limited by name may import, and so read.
type Imports struct {
	// Limited keeps them to their own templates. So does any pattern in Open.
	Limited bool
	// Open has patterns, such as "base-*", of the templates that they may import beside those.
	Open []string
}

// Allows reports whether an author may import the template.
func (i Imports) Allows(author Principal, template string) bool {
	if !i.Limited && len(i.Open) == 0 || author.CanAuthor(template) {
		return true
	}
	return matchesAny(i.Open, template)
}
