//go:build twin

package e2e

import (
	"fmt"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
)

// A stage is often added to a job between the start of the stage before and the moment
// when Nomad's servers hear of that. Alone on Nomad, the job would be registered once.
func TestTwinDeploymentEndsHoweverSoonStagesFollowEachOther(t *testing.T) {
	u := startUsher(t, usherOptions{})
	w, files := &twins{}, map[string]string{}
	for i := range 4 {
		job := taskJob{
			Name: fmt.Sprint("stage", i+1), Vars: []string{"UPSTREAM"}, Task: "logs { disabled = true }",
			Group: "update { min_healthy_time = \"1s\" }\nmigrate { min_healthy_time = \"1s\" }",
		}
		w.groups, files[job.Name+".nomad.hcl"] = append(w.groups, job.Name), job.HCL()
	}
	files["usher.hcl"] = w.templateFile("")
	u.Push("chain", files)

	var requests []request
	for range 10 {
		requests = append(requests, u.Await(u.Submit("chain", nil).ID, "claimed"))
	}
	for _, r := range requests {
		teststack.Eventually(t, "the deployment of "+r.NomadJobs[0]+" succeeds", func() bool {
			deployment, _, err := u.Stack.Nomad().Jobs().LatestDeployment(r.NomadJobs[0], nil)
			return err == nil && deployment != nil && deployment.Status == nomad.DeploymentStatusSuccessful
		})
		if allocations, _, err := u.Stack.Nomad().Jobs().Allocations(r.NomadJobs[0], true, nil); len(allocations) != len(w.groups) {
			t.Errorf("%s has had %d allocations (error %v), want one for each stage", r.NomadJobs[0], len(allocations), err)
		}
	}
}
