package api

import "testing"

func TestAnAuditEntrySaysWhatChangedAndKeepsNoSecret(t *testing.T) {
	for body, want := range map[string]string{
		`{"subject": "ana", "roles": [ "author" ]}`:                    `roles=["author"] subject="ana"`,
		`{"url": "https://me:hush@hooks.test/hush", "secret": "hush"}`: `secret=… url="https://hooks.test"`,
		`{"template": "lab:2", "inputs": {"key": "hush"}}`:             `inputs=… template="lab:2"`,
		`{"url": "HTTPS://me:hu@sh@hooks.test:8443?hush"}`:             `url="https://hooks.test:8443"`,
		`{"url": "https:\/\/hooks.test\u002fhush"}`:                    `url="https://hooks.test"`,
		`{"url": " https://hooks.test/hush"}`:                          `url=…`,
		`{"secret": "hush", "cut short`:                                ``,
	} {
		if got := summarise([]byte(body)); got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}
