package wire

import (
	"bytes"
	"maps"
	"unicode/utf8"

	"github.com/usherq/usher/templates"
)

// TemplateFiles is a template's folder.
type TemplateFiles struct {
	Files  map[string]string `json:"files,omitempty" doc:"The text of each file, by its path."`
	Base64 map[string][]byte `json:"files_base64,omitempty" doc:"Files that are not UTF-8."`
}

// Source is the reverse of [FilesOf].
func (f TemplateFiles) Source(name string) templates.Source {
	source := templates.Source{Name: name, Files: map[string][]byte{}}
	for name, text := range f.Files {
		source.Files[name] = []byte(text)
	}
	maps.Copy(source.Files, f.Base64)
	return source
}

// FilesOf returns a source's files as they are sent.
func FilesOf(source templates.Source) TemplateFiles {
	files := TemplateFiles{map[string]string{}, map[string][]byte{}}
	for name, data := range source.Files {
		if utf8.Valid(data) && !bytes.ContainsRune(data, 0) {
			files.Files[name] = string(data)
		} else {
			files.Base64[name] = data
		}
	}
	return files
}

// Push is the body of POST /templates/{name}.
type Push struct {
	TemplateFiles
	Message string `json:"message,omitempty"`
}

// Rollback is the body of POST /templates/{name}/rollback.
type Rollback struct {
	Message string `json:"message,omitempty"`
}

// Pushed is a new revision.
type Pushed struct {
	templates.Revision
	Warnings []string  `json:"warnings,omitempty"`
	Schedule *Schedule `json:"schedule,omitempty" doc:"If it has a periodic job."`
}

// Pulled is a revision's files as they were pushed.
type Pulled struct {
	Name     string `json:"name"`
	Revision int    `json:"revision"`
	Head     int    `json:"head" doc:"The highest revision, to send as If-Match with an edit."`
	TemplateFiles
}

// TemplateLog is a template's pushes, tag moves and retractions, newest first.
type TemplateLog struct {
	Items []templates.Entry `json:"items"`
}

// TemplateRevisions is a template's revisions, newest first.
type TemplateRevisions struct {
	Total int                  `json:"total"`
	Items []templates.Revision `json:"items"`
}

// TemplateDiff is the difference between two revisions.
type TemplateDiff struct {
	From string `json:"from"`
	To   string `json:"to"`
	Diff string `json:"diff" doc:"In unified form; empty if they are the same."`
}

// MoveTag is the body of PUT /templates/{name}/tags/{tag}.
type MoveTag struct {
	Revision int    `json:"revision,omitempty" minimum:"1" doc:"By default, the one that the path names."`
	Message  string `json:"message,omitempty"`
}

// Retract is the body of POST /templates/{name}/retract.
type Retract struct {
	Reason      string `json:"reason" doc:"Whoever asks for the revision is told it."`
	Replacement int    `json:"replacement,omitempty" minimum:"1" doc:"Where its tags move. By default, the nearest earlier revision that is not retracted."`
}

// Logged is what a change added to a template's log.
type Logged struct {
	templates.Entry
	Warnings []string `json:"warnings,omitempty"`
}
