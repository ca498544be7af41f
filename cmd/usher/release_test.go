package main

import (
	"strings"
	"testing"
)

func TestReleaseIfExistsPassesOverOnlyARequestThatIsNotThere(t *testing.T) {
	r := newRedisRig(t)
	r.push("lab", keyStage)
	r.want(0, strings.Fields("submit lab --name pr-1 --detach"))
	r.want(1, strings.Fields("release pr-2"), "there is no request")
	r.want(1, []string{"release", "pr-1", "--if-exists", "--addr", r.url + "/wrong"})
	r.want(0, strings.Fields("release pr-2 pr-1 --if-exists"), "nothing to release", "is released")
}

func TestAnOperatorReleasesAnotherOwnersNamesakeOnlyWithoutIfExistsAndIsToldWhose(t *testing.T) {
	r := newRedisRig(t)
	r.push("lab", keyStage)
	r.want(0, strings.Fields("submit lab --name pr-50 --owner bob --detach"))
	r.want(0, strings.Fields("release pr-50 --if-exists"), "nothing to release")
	r.want(0, strings.Fields("release pr-50"), "is released", "Its owner is bob")

	id := strings.TrimSpace(r.want(0, strings.Fields("submit lab --name pr-51 --owner bob --detach")))
	r.want(0, strings.Fields("release pr-51 --if-exists --owner bob"), "is released")
	r.want(0, []string{"release", id, "--if-exists"}, "is released")
}
