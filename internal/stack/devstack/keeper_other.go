//go:build !linux

package devstack

import (
	"fmt"
	"os/exec"
	"strings"
)

// adoptOrphans has no counterpart outside Linux, so there a task whose Nomad
// agent died before it is out of the keeper's reach.
func adoptOrphans() {}

func childrenByParent() map[int][]int {
	children := map[int][]int{}
	table, _ := exec.Command("ps", "-axo", "pid=,ppid=").Output()
	for line := range strings.Lines(string(table)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}
