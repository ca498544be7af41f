package auth

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
)

const (
	subClaim   = "sub"
	emailClaim = "email"
	// longestName is the most that the API takes as an owner.
	longestName = 255
)

// claimSet is the claims of one token, or one answer of UserInfo.
type claimSet map[string]any

// find tries the whole name first, since some issuers name claims by URLs, which have dots.
// So may a key on the way, such as a client's ID below Keycloak's resource_access.
func (c claimSet) find(name string) any {
	if value := c[name]; value != nil {
		return value
	}
	for i, char := range name {
		if nested, ok := c[name[:i]].(map[string]any); ok && char == '.' {
			if value := claimSet(nested).find(name[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

func (c claimSet) text(name string) string {
	text, _ := c.find(name).(string)
	return text
}

// list reads a string or a list of them.
func (c claimSet) list(name string) (list []string) {
	switch value := c.find(name).(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			if text, ok := item.(string); ok {
				list = append(list, text)
			}
		}
	}
	return list
}

// isFor reports whether a token is meant for the client. Keycloak leaves a client out of
// the audience of its own access tokens, and names it in "azp".
func (c claimSet) isFor(client string) bool {
	return slices.Contains(c.list("aud"), client) || c.text("typ") == "Bearer" && c.text("azp") == client
}

// profile is all that an issuer has said of one account. The first set that has a claim counts.
type profile []claimSet

func (p profile) with(name string) claimSet {
	for _, claims := range p {
		if claims.find(name) != nil {
			return claims
		}
	}
	return nil
}

func (p profile) text(name string) string   { return p.with(name).text(name) }
func (p profile) list(name string) []string { return p.with(name).list(name) }

// verifiedEmail takes the issuer's word only from a set that has the address too. Some give it as text.
func (p profile) verifiedEmail() string {
	for _, claims := range p {
		if verified := claims["email_verified"]; (verified == true || verified == "true") && claims.text(emailClaim) != "" {
			return claims.text(emailClaim)
		}
	}
	return ""
}

// admit returns what an account may do, with its "sub" as the subject, or refuses it.
func (o OIDC) admit(account profile) (Principal, error) {
	p := Principal{
		Subject: account.text(subClaim), Roles: account.list(o.RolesClaim), Groups: account.list(o.GroupsClaim),
		Templates: account.list("templates"), OwnerPrefix: account.text("owner_prefix"),
	}
	if ceiling, ok := account.with("max_priority")["max_priority"].(float64); ok {
		p.MaxPriority = int(min(ceiling, highestPriority))
	}
	member := func(group string) bool { return slices.Contains(p.Groups, group) }
	if slices.ContainsFunc(o.OperatorGroups, member) {
		p.Roles = append(p.Roles, Operator)
	}
	if slices.ContainsFunc(o.AuthorGroups, member) {
		p.Roles = append(p.Roles, Author)
	}
	switch {
	case p.Subject == "":
		return Principal{}, badToken(`it has no subject ("sub")`)
	case len(o.AllowedGroups) > 0 && !slices.ContainsFunc(o.AllowedGroups, member):
		return Principal{}, refuse(http.StatusForbidden, "only members of %s may use this server, and the issuer does not list this account as one",
			strings.Join(o.AllowedGroups, " or "))
	case len(o.AllowedDomains) > 0 && !o.isInAllowedDomain(account):
		return Principal{}, refuse(http.StatusForbidden, "only verified accounts of %s may use this server; sign in with one of those",
			strings.Join(o.AllowedDomains, " or "))
	}
	return p, nil
}

func (o OIDC) isInAllowedDomain(account profile) bool {
	var domain string
	if o.Issuer == google {
		// A personal Google account can have a company's address, and keeps it after its owner has left.
		domain = account.text("hd")
	} else if email := account.verifiedEmail(); strings.Contains(email, "@") {
		domain = email[strings.LastIndex(email, "@")+1:]
	}
	return slices.ContainsFunc(o.AllowedDomains, func(allowed string) bool { return lowerASCII(allowed) == lowerASCII(domain) })
}

// ownerName returns the name that an account asks for by a claim other than "sub".
func (o OIDC) ownerName(account profile) (string, error) {
	name := account.text(o.OwnerClaim)
	if o.OwnerClaim == emailClaim {
		if name = account.verifiedEmail(); !strings.Contains(name, "@") {
			return "", refuse(http.StatusForbidden, "this account has no verified email address; verify it at the issuer, and sign in again")
		}
	}
	if name == "" {
		return "", refuse(http.StatusForbidden, "the issuer gave no %s for this account, and Usher takes its name from that; tell the operator", o.OwnerClaim)
	}
	name = o.NamePrefix + lowerASCII(name)
	reserved := name == Anonymous().Subject || strings.HasPrefix(name, guestOwnerPrefix) && o.OwnerClaim != emailClaim
	if reserved || len(name) > longestName || name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", refuse(http.StatusForbidden, "%.80q cannot be a name in Usher; change this account's %s at the issuer", name, o.OwnerClaim)
	}
	return name, nil
}

// lowerASCII leaves other letters alone, since Unicode lowers some of them into ASCII: the Kelvin sign into k.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, text)
}
