package failure

import (
	"strings"
	"testing"
	"time"
)

// The Docker events are written from Nomad's documentation, not recorded.
var (
	received    = TaskEvent{Type: "Received", Message: "Task received by client"}
	downloading = TaskEvent{Type: "Driver", Message: "Downloading image", Image: "redis:7"}
	pullTimeout = TaskEvent{Type: "Driver Failure", Message: "Failed to pull `redis:7`: API error (500): net/http: TLS handshake timeout"}
	pullMissing = TaskEvent{Type: "Driver Failure", Message: "Failed to pull `redis:77`: API error (404): manifest for redis:77 not found"}
	noProgram   = TaskEvent{Type: "Driver Failure", Message: "failed to launch command with executor: file /no/such not found"}
	started     = TaskEvent{Type: "Started", Message: "Task started by client"}
	exitedOK    = TaskEvent{Type: "Terminated", Message: "Exit Code: 0"}
	exited      = TaskEvent{Type: "Terminated", Message: "Exit Code: 3"}
	outOfMemory = TaskEvent{Type: "Terminated", Message: `Exit Code: 137, Exit Message: "OOM Killed"`}
	slowly      = TaskEvent{Type: "Restarting", Message: "Task restarting in 16s", Delay: 16 * time.Second}
	quickly     = TaskEvent{Type: "Restarting", Message: "Task restarting in 1s", Delay: time.Second}
	hopeless    = TaskEvent{Type: "Not Restarting", Message: "Error was unrecoverable", FailsTask: true}
	noRestarts  = TaskEvent{Type: "Not Restarting", Message: "Policy allows no restarts", FailsTask: true}
	rerendered  = TaskEvent{Type: "Restart Signaled", Message: "Template with change_mode restart re-rendered"}
	checkFailed = TaskEvent{Type: "Restart Signaled", Message: `healthcheck: check "http" unhealthy`}
	badTemplate = TaskEvent{Type: "Killing", Message: "Template failed: permission denied", FailsTask: true}
	noArtifact  = TaskEvent{Type: "Failed Artifact Download", Message: "failed to download artifact: 404"}
)

func history(events ...TaskEvent) Task { return Task{Name: "main", Events: events} }
func running(t Task) Task              { t.Running = true; return t }
func failed(t Task) Task               { t.Failed = true; return t }
func patient(t Task) Task              { t.Patience = time.Minute; return t }
func batch(t Task) Task                { t.Batch = true; return t }

func hoursApart(t Task) Task {
	for i := range t.Events {
		t.Events[i].Time = time.Unix(int64(i)*3600, 0)
	}
	return t
}

func expect(t *testing.T, got *Failure, class Class, reason, detail string) {
	t.Helper()
	if got == nil {
		got = &Failure{}
	}
	if got.Class != class || got.Reason != reason || !strings.Contains(got.Detail, detail) {
		t.Errorf("got %+v, want %s %s with %q", *got, class, reason, detail)
	}
}

func TestATasksEventsGiveTheVerdict(t *testing.T) {
	loop := []TaskEvent{started, exited, quickly, started, exited, quickly, started, exited, quickly}
	for name, c := range map[string]struct {
		task           Task
		class          Class
		reason, detail string
	}{
		"no events yet":                  {task: history()},
		"pulling":                        {task: history(received, downloading)},
		"pull failed, Nomad undecided":   {task: history(downloading, pullTimeout)},
		"pull failed, to be tried again": {history(downloading, pullTimeout, slowly), Restart, ImagePull, "TLS handshake"},
		"pull failed, no restarts":       {failed(history(downloading, pullTimeout, noRestarts)), Restart, ImagePull, "TLS handshake"},
		"no such image":                  {failed(history(downloading, pullMissing, hopeless)), Permanent, DriverError, "not found"},
		"no such image, no restarts":     {failed(history(downloading, pullMissing, noRestarts)), Permanent, DriverError, "not found"},
		"no such tag, to be tried again": {history(downloading, pullMissing, quickly), Permanent, DriverError, "not found"},
		"no such tag, own restarts":      {patient(history(downloading, pullMissing, slowly)), Permanent, DriverError, "not found"},
		"exit, own restarts":             {task: patient(history(started, exited, slowly))},
		"three exits, own restarts":      {task: patient(history(loop...))},
		"own restarts are spent":         {patient(failed(history(started, exited, noRestarts))), Permanent, CrashLoop, "Exit Code: 3"},
		"own restart comes too late":     {patient(history(started, exited, TaskEvent{Type: "Restarting", Delay: time.Hour})), Permanent, CrashLoop, "Exit Code: 3"},
		"pulling again":                  {task: history(downloading, pullTimeout, slowly, downloading)},
		"pulled at the second try":       {task: running(history(downloading, pullTimeout, slowly, downloading, started))},
		"missing program":                {failed(history(noProgram, hopeless)), Permanent, DriverError, "/no/such"},
		"missing artifact":               {history(noArtifact, slowly), Permanent, DriverError, "artifact"},
		"broken template":                {failed(history(started, badTemplate, exitedOK)), Permanent, DriverError, "Template failed"},
		"exit, long wait":                {history(started, exited, slowly), Permanent, CrashLoop, "Exit Code: 3"},
		"out of memory":                  {history(started, outOfMemory, slowly), Permanent, CrashLoop, "OOM"},
		"restarted by its check":         {history(started, checkFailed, exitedOK, slowly), Permanent, CrashLoop, "unhealthy"},
		"one exit, short wait":           {task: history(started, exited, quickly)},
		"three exits, short waits":       {history(loop...), Permanent, CrashLoop, "Exit Code: 3"},
		"three exits, hours apart":       {task: hoursApart(history(append([]TaskEvent{}, loop...)...))},
		"restarts that were asked for":   {task: history(rerendered, exitedOK, quickly, rerendered, exitedOK, quickly, rerendered, exitedOK, quickly)},
		"finished as it should":          {task: history(started, exitedOK)},
		"batch exit":                     {batch(failed(history(started, exited, noRestarts))), Permanent, BatchFailed, "Exit Code: 3"},
		"failed without a word":          {failed(history()), Permanent, DriverError, "no reason"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, ofTask(c.task), c.class, c.reason, c.detail) })
	}
}

func TestAnImagePullShowsAsTheReason(t *testing.T) {
	if reason, pulling := history(received, downloading).Waiting(); reason != "pulling image redis:7" || !pulling {
		t.Errorf("while pulling: %q, %v", reason, pulling)
	}
	if reason, pulling := running(history(downloading, started)).Waiting(); reason != "" || pulling {
		t.Errorf("once started: %q, %v", reason, pulling)
	}
}

func TestAnAllocationsFateComesBeforeItsTasks(t *testing.T) {
	crashed := []Task{history(started, exited, slowly)}
	for name, c := range map[string]struct {
		alloc  Allocation
		class  Class
		reason string
	}{
		"lost":          {Allocation{DesiredStatus: "stop", ClientStatus: "lost", Tasks: crashed}, Restart, NodeLost},
		"disconnected":  {Allocation{DesiredStatus: "run", ClientStatus: "unknown"}, Restart, NodeLost},
		"preempted":     {Allocation{DesiredStatus: "evict", ClientStatus: "complete", Tasks: crashed}, Restart, Preempted},
		"told to stop":  {alloc: Allocation{DesiredStatus: "stop", ClientStatus: "running", Tasks: crashed}},
		"crashed":       {Allocation{DesiredStatus: "run", ClientStatus: "pending", Tasks: crashed}, Permanent, CrashLoop},
		"failed wholly": {Allocation{DesiredStatus: "run", ClientStatus: "failed"}, Permanent, DriverError},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := OfAllocation(c.alloc)
			expect(t, f, c.class, c.reason, "")
		})
	}
}

func TestPlacementTellsFullFromUnmatched(t *testing.T) {
	gpu := map[string]int{"${meta.gpu} = yes": 2}
	expect(t, OfPlacement(Placement{Filtered: gpu}), Pending, NoMatchingNode, "${meta.gpu} = yes")
	expect(t, OfPlacement(Placement{Filtered: gpu, Exhausted: map[string]int{"memory": 1}}), Pending, NoRoom, "memory")
	expect(t, OfPlacement(Placement{Quotas: []string{"cpu exhausted"}}), Pending, NoRoom, "quota")
	expect(t, OfPlacement(Placement{Datacenters: []string{"moon"}}), Pending, NoMatchingNode, "moon")
	expect(t, OfPlacement(Placement{}), Pending, NoMatchingNode, "none is ready")
}
