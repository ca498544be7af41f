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
