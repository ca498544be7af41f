package failure

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

// wantPullVerdict checks the verdict on a failed pull, whether or not Nomad will try it again.
func wantPullVerdict(t *testing.T, message, reason string) {
	t.Helper()
	setback := TaskEvent{Type: "Driver Failure", Message: message}
	for _, task := range []Task{history(downloading, setback, slowly), failed(history(downloading, setback, noRestarts))} {
		if got := ofTask(task); got == nil || got.Reason != reason || !strings.Contains(got.Detail, message) {
			t.Errorf("want %s for %q, got %+v", reason, message, got)
		}
	}
}

// The container tests recorded the file; docs/design/development.md says how.
func TestRecordedPullsFailForGoodOrForNow(t *testing.T) {
	reasons := map[string]string{}
	for reason, faults := range map[string][]string{
		DriverError: {
			"mistyped tag", "mistyped name", "mistyped, named oddly", "unknown digest", "unknown repository", "own code for missing",
			"short digest", "capital letters", "a space", "another platform",
			"denied", "no login", "no password", "token refused", "token denied", "untrusted certificate", "no TLS",
		},
		ImagePull: {
			"away", "away, named oddly", "no route", "cut off", "unknown host", "DNS failure", "rate limit", "rate limit as denial",
			"internal error", "bad gateway", "token server away", "proxy with no route",
		},
	} {
		for _, fault := range faults {
			reasons[fault] = reason
		}
	}
	var recorded map[string]map[string]string
	text, err := os.ReadFile("testdata/pulls.json")
	if err == nil {
		err = json.Unmarshal(text, &recorded)
	}
	if err != nil || len(recorded) != 2 {
		t.Fatalf("want the messages of two Nomad versions, got %d (error %v)", len(recorded), err)
	}
	for version, messages := range recorded {
		if len(messages) != len(reasons) {
			t.Errorf("%s has %d messages for %d faults", version, len(messages), len(reasons))
		}
		for fault, message := range messages {
			t.Run(version+"/"+fault, func(t *testing.T) { wantPullVerdict(t, message, reasons[fault]) })
		}
	}
}

// These are not recorded. They follow the wording of hosted registries, and of Docker with containerd's image store.
func TestPullsFromOtherRegistriesAndEnginesFailForGoodOrForNow(t *testing.T) {
	const resolving = `failed to resolve reference "registry.example/web:1": `
	const head = resolving + "unexpected status from HEAD request to https://registry.example/v2/web/manifests/1: "
	for cause, reason := range map[string]string{
		"pull access denied for wbe, repository does not exist or may require 'docker login'": DriverError,
		`Head "https://registry.example/v2/web/manifests/1": denied: denied`:                  DriverError,
		"denied: Your authorization token has expired. Reauthenticate and try again.":         DriverError,
		"x509: certificate signed by unknown authority":                                       DriverError,
		"no match for platform in manifest: not found":                                        DriverError,
		`image operating system "windows" cannot be used on this platform`:                    DriverError,
		resolving + "registry.example/web:1: not found":                                       DriverError,
		head + "401 Unauthorized":                                                             DriverError,
		head + "403 Forbidden":                                                                DriverError,

		head + "429 Too Many Requests":     ImagePull,
		head + "503 Service Unavailable":   ImagePull,
		"toomanyrequests: Rate exceeded":   ImagePull,
		"net/http: TLS handshake timeout":  ImagePull,
		"context deadline exceeded":        ImagePull,
		"context canceled":                 ImagePull,
		"unexpected EOF":                   ImagePull,
		"content digest sha256: not found": ImagePull,

		"dial tcp 10.0.0.9:443: connect: permission denied":                                 ImagePull,
		"write /var/lib/docker/tmp/GetImageBlob1: no space left on device":                  ImagePull,
		`error parsing HTTP 404 response body: invalid character '<': "<p>not found: web"`:  ImagePull,
		"error pulling image configuration: download failed after attempts=1: unauthorized": ImagePull,
	} {
		wantPullVerdict(t, "Failed to pull `registry.example/web:1`: "+cause, reason)
	}
}

func TestAPullThatFailedForGoodIsNotWaitedOutEvenIfNomadWouldTryAgainSoon(t *testing.T) {
	if got := ofTask(history(downloading, pullMissing, quickly)); got == nil || got.Class != Permanent {
		t.Errorf("a missing image gave %+v", got)
	}
	if got := ofTask(history(downloading, pullTimeout, quickly)); got != nil {
		t.Errorf("a time-out gave %+v", got)
	}
}
