package kinds

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hosts is where the kind "http" may call. The zero value allows nothing.
type Hosts struct{ rules []hostRule }

// hostRule has a name, which may begin with "*.", or a network.
type hostRule struct {
	name    string
	network netip.Prefix
	port    string
}

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// ParseHosts reads patterns such as "api.example.com", "*.example.com",
// "10.0.0.7:8080" and "10.0.0.0/24". Without a port, one allows every port.
func ParseHosts(patterns []string) (Hosts, error) {
	var hosts Hosts
	for _, pattern := range patterns {
		rule, ok := parseHostRule(strings.ToLower(strings.TrimSpace(pattern)))
		if !ok {
			return Hosts{}, fmt.Errorf("%q is not a host such as api.example.com, *.example.com, 10.0.0.7:8080 or 10.0.0.0/24", pattern)
		}
		hosts.rules = append(hosts.rules, rule)
	}
	return hosts, nil
}

func parseHostRule(pattern string) (hostRule, bool) {
	rule := hostRule{name: pattern}
	if host, port, err := net.SplitHostPort(pattern); err == nil {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return rule, false
		}
		rule.name, rule.port = host, port
	}
	if address, err := netip.ParseAddr(rule.name); err == nil {
		return hostRule{network: netip.PrefixFrom(address, address.BitLen()), port: rule.port}, true
	}
	if network, err := netip.ParsePrefix(rule.name); err == nil {
		return hostRule{network: network, port: rule.port}, true
	}
	return rule, hostName.MatchString(rule.name)
}

// check returns an error unless the URL may be called. It goes by the host as
// written: a network allows addresses, and not the names that resolve into it,
// since whoever controls a name can change its address between look-ups.
func (h Hosts) check(target *url.URL) error {
	port, web := map[string]string{"http": "80", "https": "443"}[target.Scheme]
	if !web || target.Hostname() == "" {
		return fmt.Errorf("the URL must begin with http:// or https:// and a host, not %q", target.Scheme+"://"+target.Host)
	}
	if target.Port() != "" {
		port = target.Port()
	}
	host := strings.ToLower(target.Hostname())
	if !slices.ContainsFunc(h.rules, func(rule hostRule) bool { return rule.allows(host, port) }) {
		return fmt.Errorf("the host %s is not allowed; an operator can add it to --http-allow", target.Host)
	}
	return nil
}

func (r hostRule) allows(host, port string) bool {
	if r.port != "" && r.port != port {
		return false
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return r.network.Contains(address)
	}
	if suffix, wild := strings.CutPrefix(r.name, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return host == r.name
}
