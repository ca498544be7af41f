package jobs_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

func sizedTask(cpu, memoryMB int, life *api.TaskLifecycle) *api.Task {
	return &api.Task{Driver: "exec", Lifecycle: life, Resources: &api.Resources{CPU: &cpu, MemoryMB: &memoryMB}}
}

func TestDemandCountsWhatNomadWould(t *testing.T) {
	exec := []string{"exec"}
	for name, tc := range map[string]struct {
		job   api.Job
		group api.TaskGroup
		want  jobs.Demand
	}{
		"a silent job gets Nomad's defaults": {
			group: api.TaskGroup{Tasks: []*api.Task{{Driver: "exec"}}},
			want:  jobs.Demand{Count: 1, CPU: 100, MemoryMB: 300, DiskMB: 300, Drivers: exec},
		},
		"tasks that take turns share their room": {
			group: api.TaskGroup{Tasks: []*api.Task{
				sizedTask(10, 10, &api.TaskLifecycle{Hook: "prestart", Sidecar: true}),
				sizedTask(50, 900, &api.TaskLifecycle{Hook: "prestart"}),
				sizedTask(100, 100, nil),
				sizedTask(100, 100, nil),
				sizedTask(150, 20, &api.TaskLifecycle{Hook: "poststop"}),
			}},
			want: jobs.Demand{Count: 1, CPU: 210, MemoryMB: 910, DiskMB: 300, Drivers: exec},
		},
		"cores replace CPU": {
			group: api.TaskGroup{Tasks: []*api.Task{{Resources: &api.Resources{Cores: new(2)}}}},
			want:  jobs.Demand{Count: 1, Cores: 2, MemoryMB: 300, DiskMB: 300},
		},
		"a Connect proxy comes on top": {
			group: api.TaskGroup{
				Tasks:    []*api.Task{sizedTask(100, 100, nil)},
				Services: []*api.Service{{Connect: &api.ConsulConnect{SidecarService: &api.ConsulSidecarService{}}}},
			},
			want: jobs.Demand{Count: 1, CPU: 350, MemoryMB: 228, DiskMB: 300, Drivers: exec},
		},
		"a sidecar_task block gets a task's defaults": {
			group: api.TaskGroup{Services: []*api.Service{
				{Connect: &api.ConsulConnect{SidecarService: &api.ConsulSidecarService{}, SidecarTask: &api.SidecarTask{}}},
				{Connect: &api.ConsulConnect{SidecarService: &api.ConsulSidecarService{}, SidecarTask: &api.SidecarTask{Resources: &api.Resources{CPU: new(20)}}}},
			}},
			want: jobs.Demand{Count: 1, CPU: 120, MemoryMB: 600, DiskMB: 300},
		},
		"a Connect gateway is a main task": {
			group: api.TaskGroup{
				Tasks:    []*api.Task{sizedTask(500, 500, &api.TaskLifecycle{Hook: "prestart"})},
				Services: []*api.Service{{Connect: &api.ConsulConnect{Gateway: &api.ConsulGateway{}}}},
			},
			want: jobs.Demand{Count: 1, CPU: 500, MemoryMB: 500, DiskMB: 300, Drivers: exec},
		},
		"the secrets folder adds to memory": {
			group: api.TaskGroup{Tasks: []*api.Task{{Resources: &api.Resources{MemoryMB: new(64), SecretsMB: new(16)}}}},
			want:  jobs.Demand{Count: 1, CPU: 100, MemoryMB: 80, DiskMB: 300},
		},
		"a volume with an access mode is listed with its namespace": {
			job:   api.Job{Namespace: new("shop")},
			group: api.TaskGroup{Volumes: map[string]*api.VolumeRequest{"a": {Type: "csi", Source: "db", AccessMode: "single-node-writer"}}},
			want: jobs.Demand{Count: 1, DiskMB: 300, Volumes: []jobs.Volume{
				{Type: "csi", Source: "db", Namespace: "shop", AccessMode: "single-node-writer"},
			}},
		},
		"terms come from the job, the group and the task": {
			job: api.Job{Type: new("batch"), Constraints: []*api.Constraint{
				{LTarget: "${meta.a}", RTarget: "1"},
				{Operand: "distinct_hosts", RTarget: "true"},
			}},
			group: api.TaskGroup{
				Count:         new(3),
				EphemeralDisk: &api.EphemeralDisk{SizeMB: new(10)},
				Constraints:   []*api.Constraint{{LTarget: "${meta.rack}", Operand: "distinct_property"}},
				Networks:      []*api.NetworkResource{{ReservedPorts: []api.Port{{Value: 80}, {Value: 81, HostNetwork: "public"}}}},
				Volumes:       map[string]*api.VolumeRequest{"a": {Type: "host", Source: "data"}, "b": {Type: "csi", Source: "ebs"}},
				Tasks: []*api.Task{{
					Constraints: []*api.Constraint{{LTarget: "${meta.b}", Operand: "is_set"}},
					Resources: &api.Resources{
						Devices:  []*api.RequestedDevice{{Name: "nvidia/gpu"}},
						Networks: []*api.NetworkResource{{ReservedPorts: []api.Port{{Value: 443}}}},
					},
				}},
			},
			want: jobs.Demand{
				Count: 3, Batch: true, CPU: 100, MemoryMB: 300, DiskMB: 10, DistinctHosts: true, DistinctInJob: true,
				Ports: []int{80, 443}, Devices: map[string]int{"nvidia/gpu": 1}, HostVolumes: map[string]bool{"data": true},
				Constraints: []jobs.Constraint{
					{Attribute: "${meta.a}", Operator: "=", Value: "1"},
					{Attribute: "${meta.b}", Operator: "is_set"},
				},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tc.job.TaskGroups = []*api.TaskGroup{&tc.group}
			if diff := cmp.Diff([]jobs.Demand{tc.want}, jobs.Demands(&tc.job)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
