package wire

// Sync is the body of POST /templates.
type Sync struct {
	Templates map[string]TemplateFiles `json:"templates,omitempty" maxProperties:"200" doc:"Each template's files, by its name."`
	Tags      []string                 `json:"tags,omitempty" maxItems:"16" doc:"Tags to point at the revision that has those files."`
	Message   string                   `json:"message,omitempty" maxLength:"1000"`
}

// What a sync does with a template.
const (
	SyncCreate = "create"
	SyncPush   = "push"
	SyncKeep   = "keep"
	SyncSkip   = "archived"
)

// Synced is what a sync has done, or would do.
type Synced struct {
	Items    []SyncedTemplate `json:"items" doc:"Imports come before their importers."`
	Warnings []string         `json:"warnings,omitempty"`
}

// SyncedTemplate is one template's part in a sync.
type SyncedTemplate struct {
	Name     string   `json:"name"`
	Action   string   `json:"action" enum:"create,push,keep,archived"`
	Revision int      `json:"revision" doc:"The one that has the files."`
	Tags     []string `json:"tags,omitempty" doc:"Those that move to it."`
	Diff     string   `json:"diff,omitempty" doc:"In a dry run, what a push changes."`
}

// Archiving is the body of POST /templates/{name}/archive and /restore.
type Archiving struct {
	Message string `json:"message,omitempty" doc:"For the log. Whoever asks for an archived template is told it."`
}

// ModuleUsers is the live requests that have a stage of a module's kind, or will have.
type ModuleUsers struct {
	Total      int         `json:"total"`
	Incomplete bool        `json:"incomplete,omitempty" doc:"There were too many requests to look at them all."`
	Items      []GraphNode `json:"items" doc:"The first 500."`
}
