package server

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/serving/console"
)

func (s *Server) withConsole(api http.Handler) http.Handler {
	options := s.options.Console
	options.OIDC, options.Gateway, options.Logger = s.api.Auth.Issuer(), s.gateway, s.log
	options.NomadUI = webAddress(cmp.Or(options.NomadUI, nomad.DefaultConfig().Address))
	return console.Wrap(api, options)
}

// webAddress drops the password that an address may hold. It returns "" for one
// that a browser cannot open, such as a socket's.
func webAddress(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	u.User = nil
	return strings.TrimSuffix(u.String(), "/")
}
