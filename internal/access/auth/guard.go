package auth

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// CheckListen refuses an address that other machines can reach. It is for a
// server with no authentication, where every caller is an operator.
func CheckListen(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("the listen address must be HOST:PORT: %w", err)
	}
	if !isLoopback(host) {
		return fmt.Errorf("with no authentication, anyone who can reach %s could run code on the cluster; "+
			"set --jwt-secret, --oidc-issuer or --require-token, listen on 127.0.0.1, or pass --allow-unauthenticated", address)
	}
	return nil
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// checkLocal refuses what a foreign web page can make a browser send to a
// server with no authentication.
func checkLocal(r *http.Request, hosts []string) error {
	if err := CheckHost(r, hosts); err != nil {
		return err
	}
	return CheckOrigin(r)
}

// CheckHost stops DNS rebinding, by which a page points its own name at this
// server and so becomes its origin. That takes a name, so an IP address passes.
func CheckHost(r *http.Request, hosts []string) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil || host == "" || strings.EqualFold(host, "localhost") {
		return nil
	}
	if slices.ContainsFunc(hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) }) {
		return nil
	}
	return refuse(http.StatusForbidden,
		"this server has no authentication, so it does not answer to the name %q; if that is its own, add it with --allowed-hosts", host)
}

// CheckOrigin refuses a call that a page of another origin makes, other than
// following a link. A sibling subdomain is another origin too: the gateway
// serves users' pages on those. http.CrossOriginProtection would let every GET
// through, websockets included.
func CheckOrigin(r *http.Request) error {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	switch {
	case site == "same-origin" || site == "none":
		return nil
	case site != "":
		if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
			return nil
		}
	case origin == "":
		return nil // not a browser, or a read whose answer the page cannot see
	default:
		if u, err := url.Parse(origin); err == nil && u.Host != "" && strings.EqualFold(u.Host, r.Host) {
			return nil
		}
	}
	return refuse(http.StatusForbidden, "calls from another site's web page are refused unless they carry a bearer token")
}
