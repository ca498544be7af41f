package backstage

import (
	"context"
	"errors"
)

// The actions that archiving adds to a template's log.
const (
	ActionArchive = "archive"
	ActionRestore = "restore"
)

// ErrArchived comes with templates.ErrRetracted when it is the whole template that is refused.
var ErrArchived = errors.New("archived")

// ArchiveOf returns a *templates.Store's Archive[templates.Entry].
var ArchiveOf func(store any) any

// Archive puts templates out of use, and back.
type Archive[Entry any] interface {
	// Log takes ActionArchive or ActionRestore.
	Log(ctx context.Context, name, action, author, message string) (Entry, error)
	Has(ctx context.Context, name string) (bool, error)
}

// ImportRules say how the imports of a template that is drafted or pushed are found.
type ImportRules struct {
	// Allow may refuse a template's name before anything of it is read.
	Allow func(name string) error
	// Planned gives the files and revision that a reference is about to name, or no files.
	Planned func(name string, revision int, tag string) (map[string][]byte, int)
}

type importRulesKey struct{}

// WithImportRules returns a context under which a *templates.Store obeys the rules.
func WithImportRules(ctx context.Context, rules ImportRules) context.Context {
	return context.WithValue(ctx, importRulesKey{}, rules)
}

// ImportRulesOf returns rules whose functions are nil, if the context has none.
func ImportRulesOf(ctx context.Context) ImportRules {
	rules, _ := ctx.Value(importRulesKey{}).(ImportRules)
	return rules
}
