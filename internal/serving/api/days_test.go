package api

import "testing"

func TestASettingTakesDaysButNoBareNumber(t *testing.T) {
	r := newJobRig(t)
	const path = "/queue/settings/keep_ended"
	r.call("PUT", path, `{"value": "7d"}`).want(200, `"value":"168h0m0s"`)
	r.call("PUT", path, `{"value": "876000h"}`).want(200, `"value":"876000h0m0s"`)
	for _, value := range []string{"7", "-1d", "d"} {
		r.call("PUT", path, `{"value": "`+value+`"}`).want(422, "a duration such as")
	}
}

func TestARegistryQueryTakesDays(t *testing.T) {
	s := registryServer(t)
	ask(t, s, "POST", "/registry/entries/n", `{"path": "site"}`).want(200)
	ask(t, s, "GET", "/registry?q=site+fresh+7d", "").want(200, `"key":"n"`)
}
