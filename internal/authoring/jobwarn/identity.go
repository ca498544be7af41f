package jobwarn

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const (
	variablesWarning = "the variable %q is under a job's name, but Usher gives each request's job an ID of its own, " +
		"so with ACLs on the task may not read it and does not start; run the job in a namespace of its own, " +
		`and attach a policy to that namespace's workloads or keep the values at "nomad/jobs" (see docs/reference/job-files.md)`
	vaultWarning = "Usher gives each request's job an ID of its own, so a Vault role or policy that goes by the job's ID " +
		"will not match; bind it to the namespace or the task instead (see docs/reference/job-files.md)"
)

var (
	// jobPath matches a path below nomad/jobs in quotes, and captures it and what follows the prefix.
	jobPath = regexp.MustCompile("[\"`](/?nomad/jobs/([^\"`]*))[\"`]")
	// readsVariable matches the functions nomadVar, nomadVarExists, nomadVarList and nomadVarListSafe.
	readsVariable = regexp.MustCompile(`\bnomadVar(Exists|List|ListSafe)?\b`)
	assignment    = regexp.MustCompile(`^[-\s]*\$\w+\s*:?=`)
	comment       = regexp.MustCompile(`^[-\s]*/\*`)
	ownJobID      = regexp.MustCompile(`\bNOMAD_JOB_(ID|NAME)\b`)
)

// checkVariables warns of Nomad variables that only a job of a certain ID may read.
func (in *inspection) checkVariables(task *api.Task, inTask region) {
	for i, template := range task.Templates {
		if template == nil || template.EmbeddedTmpl == nil {
			continue
		}
		inTemplate := inTask.nth("template", "Templates", i, len(task.Templates))
		for _, path := range pathsUnderJobNames(template) {
			in.warn(inTemplate.lineOf(path+`"`, path+`\"`, path, "nomad/jobs/", "nomadVar"), variablesWarning, path)
		}
	}
	for i, secret := range task.Secrets {
		if secret == nil || secret.Provider != "nomad" {
			continue
		}
		if name, below := strings.CutPrefix(secret.Path, "nomad/jobs/"); below && name != "" && !ownJobID.MatchString(name) {
			in.warn(inTask.nth("secret", "Secrets", i, len(task.Secrets)).line("path", "Path"), variablesWarning, secret.Path)
		}
	}
}

// pathsUnderJobNames lists the paths that a template reads below nomad/jobs,
// other than those that it builds from the ID that its job turns out to have.
func pathsUnderJobNames(template *api.Template) []string {
	actions := actionsOf(template)
	all := strings.Join(actions, "\n")
	if !readsVariable.MatchString(all) {
		return nil
	}
	var paths []string
	for _, action := range actions {
		if !readsVariable.MatchString(action) && !assignment.MatchString(action) {
			continue
		}
		for _, match := range jobPath.FindAllStringSubmatch(action, -1) {
			name, _, _ := strings.Cut(match[2], "/")
			switch built := name == "" || strings.ContainsAny(name, "%$"); {
			case built && ownJobID.MatchString(all):
			case name == "" && strings.Contains(action, "nomadVarList"): // it lists what it may read
			default:
				paths = append(paths, match[1])
			}
		}
	}
	return paths
}

// actionsOf returns what stands between a template's delimiters, except comments.
func actionsOf(template *api.Template) []string {
	left, right := "{{", "}}"
	if template.LeftDelim != nil {
		left = cmp.Or(*template.LeftDelim, left)
	}
	if template.RightDelim != nil {
		right = cmp.Or(*template.RightDelim, right)
	}
	var actions []string
	for rest := *template.EmbeddedTmpl; ; {
		var action string
		var found bool
		if _, rest, found = strings.Cut(rest, left); !found {
			return actions
		}
		if comment.MatchString(rest) {
			_, rest, _ = strings.Cut(rest, "*/")
			continue
		}
		action, rest, _ = strings.Cut(rest, right)
		actions = append(actions, action)
	}
}

// checkVault points at the block that a task has its Vault settings from, which
// may be its group's or its job's.
func (in *inspection) checkVault(task *api.Task, innermostFirst ...region) {
	if task.Vault == nil {
		return
	}
	for _, r := range innermostFirst {
		if block, ok := r.field("vault", "Vault"); ok {
			in.warn(block.at.Start.Line, vaultWarning)
			return
		}
	}
	in.warn(innermostFirst[0].at.Start.Line, vaultWarning)
}
