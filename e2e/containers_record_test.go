//go:build containers

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
)

var recordPulls = flag.Bool("pulls.record", false, "write what Nomad reports of failed pulls to failure/testdata")

// TestRecordFailedPulls gives the tests of the package failure their inputs. It runs the jobs straight on Nomad.
func TestRecordFailedPulls(t *testing.T) {
	if !*recordPulls {
		t.Skip("runs only with -pulls.record")
	}
	needEngine(t)
	images, recorded := failingImages(t), map[string]map[string]string{}
	for _, cluster := range containerClusters {
		cluster.setUp.Do(t, func() { cluster.start(t) })
		client := cluster.stack.Nomad()
		self, err := client.Agent().Self()
		if err != nil {
			t.Fatal(err)
		}
		names, messages := slices.Sorted(maps.Keys(images)), map[string]string{}
		for i, name := range names {
			job, err := client.Jobs().ParseHCL(containerJob{Name: fmt.Sprint("pull-", i), Image: images[name]}.HCL(cluster), true)
			if err == nil {
				_, _, err = client.Jobs().Register(job, nil)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		for i, name := range names {
			messages[name] = awaitDriverFailure(t, client, fmt.Sprint("pull-", i))
		}
		recorded["Nomad "+self.Member.Tags["build"]] = messages
	}
	text, err := json.MarshalIndent(recorded, "", "  ")
	if err == nil {
		err = os.WriteFile("../failure/testdata/pulls.json", append(text, '\n'), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func awaitDriverFailure(t *testing.T, client *nomad.Client, job string) (message string) {
	teststack.Eventually(t, "the pull of "+job+" fails", func() bool {
		allocations, _, _ := client.Jobs().Allocations(job, true, nil)
		if len(allocations) == 0 || allocations[0].TaskStates[job] == nil {
			return false
		}
		for _, event := range allocations[0].TaskStates[job].Events {
			if event.Type == nomad.TaskDriverFailure {
				message = event.DisplayMessage
			}
		}
		return message != ""
	})
	return message
}

// failingImages names an image for each way in which a pull can fail here.
func failingImages(t *testing.T) map[string]string {
	behind := func(interceptor teststack.Interceptor, image string) string {
		door, host := registryDoor(t)
		door.Intercept(interceptor)
		return host + "/" + image
	}
	page := func(status int, text string, headers ...string) teststack.Interceptor {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			for header := range slices.Chunk(headers, 2) {
				w.Header().Set(header[0], header[1])
			}
			http.Error(w, text, status)
		}
	}
	tokenServer := func(interceptor teststack.Interceptor) teststack.Interceptor {
		return page(http.StatusUnauthorized, "", "WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s"`, behind(interceptor, "manifests/token")))
	}
	// Docker insists on trusted TLS everywhere but on loopback.
	offLoopback := func(start func(*httptest.Server)) string {
		listener, err := net.Listen("tcp", nodeAddress+":0")
		if err != nil {
			t.Fatal(err)
		}
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
		start(server)
		t.Cleanup(server.Close)
		return listener.Addr().String() + "/" + publishedImage
	}
	publishForAnotherPlatform(t, "mainframe")
	serveFailingDNS(t)
	closed := teststack.Ports(t).Addr(0)
	return map[string]string{
		"mistyped tag":          behind(passOn, "shop/web:2"),
		"mistyped name":         behind(passOn, "shop/wbe:1"),
		"mistyped, named oddly": behind(passOn, "timeout/toomanyrequests:503"),
		"unknown digest":        behind(passOn, "shop/web@sha256:"+strings.Repeat("0", 64)),
		"short digest":          behind(passOn, "shop/web@sha256:"+strings.Repeat("0", 40)),
		"capital letters":       behind(passOn, "shop/Web:1"),
		"a space":               behind(passOn, "shop/web :1"),
		"another platform":      behind(passOn, "shop/web:mainframe"),
		"unknown repository":    behind(refuse(http.StatusNotFound, "NAME_UNKNOWN", "repository name not known to registry"), publishedImage),
		"own code for missing":  behind(refuse(http.StatusNotFound, "NOT_FOUND", "artifact shop/web:1 not found"), publishedImage),
		"denied":                behind(refuse(http.StatusForbidden, "DENIED", "requested access to the resource is denied"), publishedImage),
		"no login":              behind(refuse(http.StatusUnauthorized, "UNAUTHORIZED", "authentication required"), publishedImage),
		"no password":           behind(page(http.StatusUnauthorized, "", "WWW-Authenticate", `Basic realm="shop"`), publishedImage),
		"token refused":         behind(tokenServer(refuse(http.StatusUnauthorized, "UNAUTHORIZED", "incorrect username or password")), publishedImage),
		"token denied":          behind(tokenServer(refuse(http.StatusForbidden, "DENIED", "access forbidden")), publishedImage),
		"untrusted certificate": offLoopback((*httptest.Server).StartTLS),
		"no TLS":                offLoopback((*httptest.Server).Start),

		"away":                 closed + "/" + publishedImage,
		"away, named oddly":    closed + "/unauthorized/denied:1",
		"no route":             "10.98.0.1/" + publishedImage,
		"unknown host":         "unknown.invalid/" + publishedImage,
		"DNS failure":          "broken.invalid/" + publishedImage,
		"rate limit":           behind(refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "You have reached your pull rate limit"), publishedImage),
		"rate limit as denial": behind(refuse(http.StatusForbidden, "DENIED", "rate limit exceeded"), publishedImage),
		"internal error":       behind(refuse(http.StatusInternalServerError, "UNKNOWN", "unknown error"), publishedImage),
		"bad gateway":          behind(page(http.StatusBadGateway, "upstream not found"), publishedImage),
		"token server away":    behind(tokenServer(page(http.StatusServiceUnavailable, "")), publishedImage),
		"proxy with no route":  behind(page(http.StatusNotFound, "404 page not found"), publishedImage),
		"cut off":              behind(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }, publishedImage),
	}
}

// serveFailingDNS is the namespace's resolver. It fails on names with "broken", and knows no other.
func serveFailingDNS(t *testing.T) {
	const isAnswer, recursive, serverFailure, noSuchName = 0x80, 0x80, 2, 3
	conn, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			size, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			packet[2], packet[3] = packet[2]|isAnswer, recursive|noSuchName
			if strings.Contains(string(packet[:size]), "broken") {
				packet[3] = recursive | serverFailure
			}
			_, _ = conn.WriteTo(packet[:size], from)
		}
	}()
}
