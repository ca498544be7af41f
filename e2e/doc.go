// Package e2e tests the usher binary from outside, against real Redis, Consul
// and Nomad. A typical test:
//
//	t.Parallel()
//	u := startUsher(t, usherOptions{})
//	u.Push("web", map[string]string{"usher.hcl": oneStage, "main.nomad.hcl": taskJob{}.HCL()})
//	r := u.Await(u.Submit("web", nil).ID, "claimed")
//	body := fetch(t, r.Output("url")+"/health")
//	u.Release(r.ID)
//	u.AwaitNoJobs()
//
// The files named harness_* hold the tools; the others hold tests.
package e2e
