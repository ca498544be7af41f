package jobs

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
)

func TestAnInvalidJobIsARefusal(t *testing.T) {
	c, _ := behindProxy(t, 0)
	for want, edit := range map[string]func(*api.Job){
		"negative":  func(j *api.Job) { j.TaskGroups[0].Count = new(-1) },
		"priority":  func(j *api.Job) { j.Priority = new(1000) },
		"driver":    func(j *api.Job) { j.TaskGroups[0].Tasks[0].Driver = "" },
		"nowhere":   func(j *api.Job) { j.Namespace = new("nowhere") },
		"no-such":   func(j *api.Job) { j.NodePool = new("no-such") },
		"region":    func(j *api.Job) { j.Region = new("mars") },
		"Vault":     func(j *api.Job) { j.TaskGroups[0].Tasks[0].Vault = &api.Vault{Policies: []string{"p"}} },
		"redefines": func(j *api.Job) { j.TaskGroups = append(j.TaskGroups, j.TaskGroups[0]) },
		"sidecar": func(j *api.Job) {
			j.TaskGroups[0].Services = []*api.Service{{Name: "a", Connect: &api.ConsulConnect{SidecarService: &api.ConsulSidecarService{}}}}
		},
		"Missing tas": func(j *api.Job) { j.TaskGroups[0].Tasks = nil },
	} {
		job := idleJob(t)
		edit(job)
		_, err := c.Register(t.Context(), job, 0)
		wantRefusal(t, err, want)
	}
}

func TestValidateRefusesWhatCannotBelongToARequest(t *testing.T) {
	c, _ := behindProxy(t, 0)
	must(t, c.Validate(t.Context(), idleJob(t)))
	for want, edit := range map[string]func(*api.Job){
		"every node":    func(j *api.Job) { j.Type = new("system") },
		"periodic":      func(j *api.Job) { j.Periodic = &api.PeriodicConfig{} },
		"parameterized": func(j *api.Job) { j.ParameterizedJob = &api.ParameterizedJobConfig{} },
		"negative":      func(j *api.Job) { j.TaskGroups[0].Count = new(-1) },
	} {
		job := idleJob(t)
		edit(job)
		wantRefusal(t, c.Validate(t.Context(), job), want)
	}
}

func TestAnOutageIsNeverTakenForARefusal(t *testing.T) {
	c, proxy := behindProxy(t, 0)
	for text, status := range map[string]int{
		"No cluster leader": 500, "rpc error: leadership lost while committing log": 500, "rpc error: EOF": 500,
		"bad gateway": 502, "Permission denied": 403, "ACL token not found": 403,
	} {
		proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { http.Error(w, text, status) })
		_, err := c.Register(t.Context(), idleJob(t), 0)
		if _, refused := errors.AsType[*failure.Failure](err); err == nil || refused || errors.Is(err, ErrConflict) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestAJobIsWrittenOnlyAtTheExpectedIndex(t *testing.T) {
	c, _ := behindProxy(t, 0)
	job := idleJob(t)
	job.TaskGroups[0].Count, job.Meta = new(0), map[string]string{MetaInstallation: "here"}
	conflicts := func(index uint64) {
		t.Helper()
		if _, err := c.Register(t.Context(), job, index); !errors.Is(err, ErrConflict) {
			t.Errorf("at index %d: %v", index, err)
		}
	}
	conflicts(1)
	index, err := c.Register(t.Context(), job, 0)
	must(t, err)
	conflicts(0)
	conflicts(index + 1)

	must(t, c.Stop(t.Context(), "", *job.ID))
	conflicts(index)
	listed, err := c.List(t.Context())
	must(t, err)
	if !slices.ContainsFunc(listed, func(l Listed) bool { return l.ID == *job.ID && l.Stopped && l.Meta[MetaInstallation] == "here" }) {
		t.Errorf("List = %v", listed)
	}
	for range 2 {
		must(t, c.Purge(t.Context(), "", *job.ID))
	}
}
