//go:build containers

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// usedDoors has the address of every door so far. Docker keeps what it pulled from one, and the kernel may give its port out again.
var usedDoors sync.Map

// registryDoor is the registry at an address of its own. Docker has no image by
// that name, so it must pull, and one test's faults reach no other.
func registryDoor(t *testing.T) (door *teststack.FaultProxy, host string) {
	for {
		door = teststack.Proxy(t, "http://"+registryHost)
		if _, used := usedDoors.LoadOrStore(door.Addr, true); !used {
			return door, door.Addr
		}
	}
}

// holdPulls keeps every pull through a door from ending until letGo is called.
func holdPulls(door *teststack.FaultProxy) (letGo func()) {
	opened := make(chan struct{})
	door.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/manifests/") {
			select {
			case <-opened:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	return func() { close(opened) }
}

// refuse answers calls for manifests with an error in the registry protocol's form.
func refuse(status int, code, message string) teststack.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.Contains(r.URL.Path, "/manifests/") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"errors": [{"code": %q, "message": %q}]}`, code, message)
	}
}

func passOn(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }

// publishForAnotherPlatform gives the published image a tag that offers it only to mainframes.
func publishForAnotherPlatform(t *testing.T, tag string) {
	const manifestType, listType = "application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json"
	manifests := "http://" + registryHost + "/v2/shop/web/manifests/"
	manifest := call(t, http.MethodGet, manifests+"1", nil, "Accept", manifestType).OK()
	call(t, http.MethodPut, manifests+tag, object{"schemaVersion": 2, "mediaType": listType, "manifests": []object{{
		"mediaType": manifestType, "size": len(manifest.Body), "digest": manifest.Header.Get("Docker-Content-Digest"),
		"platform": object{"os": "linux", "architecture": "s390x"},
	}}}, "Content-Type", listType).OK()
}

func TestAContainersPullShowsAsTheReasonAndThenItRuns(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		door, host := registryDoor(t)
		letGo := holdPulls(door)
		image := host + "/" + publishedImage
		u.PushContainer("pull", containerJob{Image: image, Network: mappedPort, Config: publishPort, GroupService: checked("http", "auto")},
			routeTo("stage.main.services.http"))
		r := u.Submit("pull", nil)
		awaitReason(u.installation, r.ID, "pulling image "+image)
		letGo()
		r = u.Await(r.ID, "claimed")
		u.AwaitPage(r, u.AllocationIDs(r)[0])
	})
}

func TestAContainerWhoseImageCannotBeHadFailsAtItsFirstStart(t *testing.T) {
	cases := map[string]struct {
		image, message string
		registry       teststack.Interceptor
	}{
		"mistyped tag":     {"shop/web:2", "manifest unknown", passOn},
		"mistyped name":    {"shop/wbe:1", "manifest unknown", passOn},
		"unknown digest":   {"shop/web@sha256:" + strings.Repeat("0", 64), "manifest unknown", passOn},
		"capital letters":  {"shop/Web:1", "shop/Web:1", passOn},
		"another platform": {"shop/web:mainframe", "no matching manifest", passOn},
		"denied":           {publishedImage, ": denied", refuse(http.StatusForbidden, "DENIED", "requested access to the resource is denied")},
		"no login":         {publishedImage, ": unauthorized", refuse(http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")},
	}
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		publishForAnotherPlatform(t, "mainframe")
		for name, c := range cases {
			u.Case(t, name, func(t *testing.T, u containerUsher, template string) {
				door, host := registryDoor(t)
				door.Intercept(c.registry)
				u.PushContainer(template, containerJob{Image: host + "/" + c.image})
				id := u.Submit(template, nil).ID
				awaitFailure(u.installation, id, "driver_error", c.message)
				if r := u.Get(id); r.Epoch != 1 {
					t.Errorf("it was started more than once: %s", r)
				}
			})
		}
	})
}

func TestAContainerStartsOnceItsRegistryIsBack(t *testing.T) {
	intercept := func(interceptor teststack.Interceptor) func(*teststack.FaultProxy) {
		return func(door *teststack.FaultProxy) { door.Intercept(interceptor) }
	}
	faults := map[string]func(*teststack.FaultProxy){
		"away":       (*teststack.FaultProxy).Down,
		"rate limit": intercept(refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "You have reached your pull rate limit")),
		"unavailable": intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			http.Error(w, "upstream not found", http.StatusServiceUnavailable)
		}),
		"internal error": intercept(refuse(http.StatusInternalServerError, "UNKNOWN", "unknown error")),
	}
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		for name, fault := range faults {
			u.Case(t, name, func(t *testing.T, u containerUsher, template string) {
				door, host := registryDoor(t)
				fault(door)
				u.PushContainer(template, containerJob{Image: host + "/" + publishedImage})
				id := u.Submit(template, nil).ID
				u.Events(id).Await("the failed pull", func(e event) bool { return strings.Contains(e.Text, "Failed to pull") })
				door.Up()
				door.Intercept(passOn)
				u.Cancel(u.Await(id, "claimed").ID)
			})
		}
	})
}
