package redisconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

type topology string

const (
	single   topology = ""
	sentinel topology = "+sentinel"
	cluster  topology = "+cluster"
)

type target struct {
	topology topology
	timeout  time.Duration
	options  redis.UniversalOptions
}

// net/url takes only one host, so the URL is split here: scheme, topology,
// user information, hosts, path, query.
var urlParts = regexp.MustCompile(`^(rediss?)(\+sentinel|\+cluster)?://(?:([^/?]*)@)?([^/?@]*)(?:/([^?@]*))?(?:\?([^@]*))?$`)

var (
	userInfo      = regexp.MustCompile(`^([a-z+]+://)?.*@`)
	queryPassword = regexp.MustCompile(`password=[^&]*`)
)

// Redact hides the passwords in a URL, even in one that is malformed.
func Redact(url string) string {
	return userInfo.ReplaceAllString(queryPassword.ReplaceAllString(url, "password=***"), "$1***@")
}

func parse(raw string) (*target, error) {
	parts := urlParts.FindStringSubmatch(raw)
	if parts == nil {
		return nil, errors.New("expected redis://HOST:PORT, redis+sentinel://HOST:PORT,.../MASTER or " +
			"redis+cluster://HOST:PORT,... (rediss for TLS), with any / ? @ % in a password percent-encoded")
	}
	t := &target{topology: topology(parts[2]), timeout: 2 * time.Second, options: redis.UniversalOptions{PoolSize: 64}}
	if parts[1] == "rediss" {
		t.options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	for _, err := range []error{t.setUser(parts[3]), t.setHosts(parts[4]), t.setPath(parts[5]), t.setQuery(parts[6])} {
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *target) setUser(text string) error {
	name, password, _ := strings.Cut(text, ":")
	var nameErr, passwordErr error
	t.options.Username, nameErr = url.PathUnescape(name)
	t.options.Password, passwordErr = url.PathUnescape(password)
	if nameErr != nil || passwordErr != nil {
		return errors.New("write a % in the user or password as %25")
	}
	return nil
}

func (t *target) setHosts(text string) error {
	defaultPort := "6379"
	if t.topology == sentinel {
		defaultPort = "26379"
	}
	for addr := range strings.SplitSeq(text, ",") {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			host, port = strings.Trim(addr, "[]"), defaultPort
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return fmt.Errorf("%q is not HOST:PORT", addr)
		}
		t.options.Addrs = append(t.options.Addrs, net.JoinHostPort(host, port))
	}
	if t.topology == single && len(t.options.Addrs) > 1 {
		return errors.New("several hosts need the scheme redis+sentinel or redis+cluster")
	}
	return nil
}

func (t *target) setPath(path string) error {
	if t.topology == sentinel {
		if t.options.MasterName, path, _ = strings.Cut(path, "/"); t.options.MasterName == "" {
			return errors.New("name the master after the Sentinels, as in redis+sentinel://a:26379,b:26379/mymaster")
		}
	}
	if path == "" {
		return nil
	}
	db, err := strconv.ParseUint(path, 10, 16)
	if err != nil {
		return fmt.Errorf("database %q is not a number", path)
	}
	if t.topology == cluster && db != 0 {
		return errors.New("a Cluster has only database 0")
	}
	t.options.DB = int(db)
	return nil
}

func (t *target) setQuery(text string) error {
	query, err := url.ParseQuery(text)
	if err != nil {
		return errors.New("the part after ? is not a list of name=value pairs with percent-encoded values")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if err := t.setOption(name, query); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (t *target) setOption(name string, query url.Values) (err error) {
	if strings.HasPrefix(name, "tls_") && t.options.TLSConfig == nil {
		return errors.New("TLS is off; begin the URL with rediss")
	}
	switch value := query.Get(name); name {
	case "timeout":
		if t.timeout, err = time.ParseDuration(value); err != nil || t.timeout <= 0 {
			return fmt.Errorf("%q is not a duration such as 2s", value)
		}
	case "pool_size":
		if t.options.PoolSize, err = strconv.Atoi(value); err != nil || t.options.PoolSize <= 0 {
			return fmt.Errorf("%q is not a positive number", value)
		}
	case "sentinel_username":
		t.options.SentinelUsername = value
	case "sentinel_password":
		t.options.SentinelPassword = value
	case "tls_server_name":
		t.options.TLSConfig.ServerName = value
	case "tls_ca":
		t.options.TLSConfig.RootCAs, err = loadAuthority(value)
	case "tls_cert", "tls_key":
		t.options.TLSConfig.Certificates, err = loadCertificate(query.Get("tls_cert"), query.Get("tls_key"))
	default:
		return errors.New("no such option; there are timeout, pool_size, sentinel_username, " +
			"sentinel_password, tls_ca, tls_cert, tls_key and tls_server_name")
	}
	return err
}

func loadAuthority(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

func loadCertificate(certFile, keyFile string) ([]tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("give both tls_cert and tls_key")
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	return []tls.Certificate{certificate}, err
}
