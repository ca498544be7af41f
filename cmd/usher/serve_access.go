package main

import (
	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/server"
)

func registerAccess(flags *pflag.FlagSet, a *server.Access) {
	flags.StringVar(&a.Auth.Secret, "jwt-secret", "", "accept HS256 tokens signed with this `secret`")
	flags.BoolVar(&a.Auth.Required, "require-token", false, "turn authentication on with only Usher's own tokens and invitations")
	oidc := &a.Auth.OIDC
	flags.StringVar(&oidc.Issuer, "oidc-issuer", "", "accept tokens from the OIDC issuer at this `URL`")
	flags.StringVar(&oidc.Audience, "oidc-audience", "", "the client `ID` that its tokens must be for")
	flags.StringVar(&oidc.RolesClaim, "oidc-roles-claim", "roles", "the `claim` that lists roles; dots lead into objects")
	flags.StringVar(&oidc.GroupsClaim, "oidc-groups-claim", "groups", "the `claim` that lists groups")
	flags.StringSliceVar(&oidc.OperatorGroups, "oidc-operator-groups", nil, "the `groups` whose members are operators")
	flags.StringSliceVar(&oidc.AuthorGroups, "oidc-author-groups", nil, "the `groups` whose members are authors")
	flags.StringVar(&oidc.ClientSecret, "oidc-client-secret", "", "the `secret` with which the console signs people in, unless its client is public")
	flags.StringSliceVar(&oidc.Scopes, "oidc-scopes", []string{"profile"}, "the `scopes` that the console asks for beside openid")
	flags.StringVar(&oidc.Prompt, "oidc-prompt", "", "the `prompt` that the console asks the issuer for, such as consent or select_account")
	durationFlag(flags, &oidc.SessionLife, "oidc-session-life", auth.DefaultSessionLife, "the longest `time` that a sign-in lasts, however often it is refreshed")
	flags.StringSliceVar(&oidc.ClaimsFrom, "oidc-claims-from", auth.ClaimSources, "the `places` in which a sign-in's claims are looked for")
	flags.StringVar(&oidc.OwnerClaim, "oidc-owner-claim", "sub", "the `claim` that names the owner, such as email or preferred_username")
	flags.StringVar(&oidc.NamePrefix, "oidc-name-prefix", "sso-", "the `text` before an owner's name from a claim other than sub")
	flags.StringSliceVar(&oidc.AllowedGroups, "oidc-allowed-groups", nil, "let in only the members of these `groups`")
	flags.StringSliceVar(&oidc.AllowedDomains, "oidc-allowed-domains", nil, "let in only the verified accounts of these `domains`")
	flags.StringVar(&a.Console.NomadUI, "nomad-ui", "", "the `URL` of Nomad in the console's links (default: $NOMAD_ADDR)")
	flags.BoolVar(&a.AllowUnauthenticated, "allow-unauthenticated", false, "listen beyond loopback though every caller is an operator, or leave Manticore's routes open")
	flags.StringSliceVar(&a.Auth.Hosts, "allowed-hosts", nil, "the `names` that the API answers to while it has no authentication")
	flags.IntVar(&a.Auth.MaxPriority, "max-priority", auth.DefaultMaxPriority, "the highest `priority` that a client may ask for")
	flags.BoolVar(&a.Imports.Limited, "limit-imports", false, "let an author who is limited by name import only those templates")
	flags.StringSliceVar(&a.Imports.Open, "importable", nil, "as --limit-imports, but also let them import the templates that match these `patterns`")
	flags.StringVar(&a.RateLimit, "rate-limit", "", "the `rate` of changes allowed to each owner, such as 60/m (default: no limit)")
	flags.IntVar(&a.AuditKeep, "audit-keep", audit.DefaultKeep, "how many audit entries to keep of clients' changes, and as many of the rest")
	flags.StringVar(&a.TLS.CertFile, "tls-cert", "", "serve the API over TLS with the certificate in this PEM `file`")
	flags.StringVar(&a.TLS.KeyFile, "tls-key", "", "the PEM `file` of its key")

	flags.StringVar(&a.Gateway.Listen, "gateway-listen", "", "turn the gateway on, with HTTP routes at this `HOST:PORT`")
	flags.StringVar(&a.Gateway.Domain, "gateway-domain", "", "the `name` whose subdomains lead to the gateway, or its URL behind a load balancer (default: localhost)")
	flags.StringVar(&a.Gateway.Console, "console-url", "", "the `URL` at which browsers sign in for private routes (default: --advertise, or the address listened on)")
	flags.StringVar(&a.GatewayPorts, "gateway-ports", "", "the ports for TCP routes, as `LOW-HIGH`")
	flags.StringVar(&a.GatewayTLS.CertFile, "gateway-tls-cert", "", "serve HTTP routes over TLS with the wildcard certificate in this PEM `file`")
	flags.StringVar(&a.GatewayTLS.KeyFile, "gateway-tls-key", "", "the PEM `file` of its key")

	flags.StringVar(&a.Manticore.Template, "manticore-template", "", "serve Manticore's protocol with this `template`")
	flags.StringSliceVar(&a.Manticore.Origins, "manticore-origins", nil, "the `origins` of the web pages that may use it, or *")
	flags.StringVar(&a.Manticore.SocketURL, "manticore-socket-url", "", "the `URL` at which its clients reach the websocket behind a proxy")
}
