package templates

// keys builds the store's Redis keys. The prefix holds the hash tag.
type keys struct {
	prefix string
}

// names is the set of all templates.
func (k keys) names() string { return k.prefix + "templates" }

// index is the small hash that requests are resolved from:
//
//	head         the highest revision
//	tag:TAG      the revision that a tag names, latest too
//	revision:N   the digest of its files, then its imports, between spaces
//	retracted:N  the reason
//	archived     the reason, if the whole template is
func (k keys) index(name string) string { return k.prefix + "template:" + name }

// files is a hash from each revision to its files, as JSON.
func (k keys) files(name string) string { return k.index(name) + ":files" }

// pushes is a hash from each revision to the Entry that made it.
func (k keys) pushes(name string) string { return k.index(name) + ":pushes" }

// log is the list of every Entry, newest first.
func (k keys) log(name string) string { return k.index(name) + ":log" }

// all gives the keys that the writing scripts take.
func (k keys) all(name string) []string {
	return []string{k.index(name), k.log(name), k.pushes(name), k.files(name), k.names()}
}
