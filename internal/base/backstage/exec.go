package backstage

import "net/http"

// ExecRuleOf takes a *templates.Template.
var ExecRuleOf func(template any) ExecRule

// ExecRule says in which stages a request's owner may run commands: in all, or in those that are listed.
type ExecRule struct {
	All    bool
	Stages []string
}

// NomadOf takes a *jobs.Client.
var NomadOf func(client any) Nomad

// Nomad is what it takes to make a call that Nomad's own client cannot.
type Nomad struct {
	HTTP            *http.Client
	Address, Region string
	// Header has the token.
	Header http.Header
}
