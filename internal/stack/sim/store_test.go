package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/store/bucket"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

var errNoStore = errors.New("no contact with the store")

// memoryBucket is the model of a store that all replicas share.
type memoryBucket struct {
	objects map[string][]byte
	// away counts the faults that hold it now, and wasAway says that there has been one.
	away    int
	wasAway bool
}

func (b *memoryBucket) String() string { return "memory" }

func (b *memoryBucket) Put(_ context.Context, key string, body io.Reader, _ int64) error {
	data, err := io.ReadAll(body)
	if b.away > 0 || err != nil {
		return errors.Join(errNoStore, err)
	}
	b.objects[key] = data
	return nil
}

func (b *memoryBucket) Get(_ context.Context, key string, offset int64) (io.ReadCloser, error) {
	if b.objects[key] == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(b.objects[key][offset:])), nil
}

func (b *memoryBucket) List(_ context.Context, folder string) (objects []bucket.Object, _ error) {
	for _, key := range slices.Sorted(maps.Keys(b.objects)) {
		if path.Dir(key) == folder {
			objects = append(objects, bucket.Object{Name: path.Base(key)})
		}
	}
	return objects, nil
}

// Folders is never called, since the simulation does not sweep the store.
func (b *memoryBucket) Folders(context.Context) ([]string, error) { return nil, errors.ErrUnsupported }

func (b *memoryBucket) Remove(_ context.Context, key string) error {
	delete(b.objects, key)
	return nil
}

func (w *world) store() *kept.Store { return kept.New(w.bucket, slog.New(slog.DiscardHandler)) }

func (w *world) stopStore() { w.stopStoreFor(w.aWhile(longestFault)) }

func (w *world) stopStoreFor(d time.Duration) {
	w.say("the store is away for %s", d)
	w.bucket.away, w.bucket.wasAway = w.bucket.away+1, true
	w.after(d, func() { w.bucket.away-- })
}

// disks is the model of the allocations' folders, which go when a job is purged or collected. Each task writes
// what it was told to its log, and a batch's also to a file and as its result, where its variables say.
type disks struct{ *view }

func (d disks) files(id string) (map[string]string, error) {
	a := d.find(id)
	if d.cut {
		return nil, errNoNomad
	}
	if a == nil || d.jobs[a.JobID] == nil {
		return nil, fs.ErrNotExist
	}
	task := a.spec.Tasks[0]
	uses, inAlloc := task.Env["USES"], strings.NewReplacer("${NOMAD_ALLOC_DIR}", "alloc").Replace
	files := map[string]string{"alloc/logs/" + task.Name + ".stdout.0": "using " + uses + "\n"}
	if a.batch {
		files[inAlloc(task.Env["USHER_RESULT"])], files[inAlloc(task.Env["USHER_FILES"])+"/uses"] = fmt.Sprintf("%q", uses), "file "+uses
		if uses == "nonsense" {
			files[inAlloc(task.Env["USHER_RESULT"])] = uses
		}
	}
	return files, nil
}

func (d disks) List(_ context.Context, known *jobs.Allocation, folder string) (entries []*api.AllocFileInfo, _ error) {
	files, err := d.files(known.ID)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if below, inside := strings.CutPrefix(name, folder+"/"); inside {
			first, _, deeper := strings.Cut(below, "/")
			entries = append(entries, &api.AllocFileInfo{Name: first, IsDir: deeper, Size: int64(len(files[name]))})
		}
	}
	return entries, err
}

func (d disks) Read(_ context.Context, known *jobs.Allocation, name string, offset, size int64) ([]byte, error) {
	files, err := d.files(known.ID)
	if err != nil {
		return nil, err
	}
	return []byte(files[name][offset : offset+size]), nil
}

// checkKept wants a completed batch's result, file and log, whatever has happened to the replicas, unless
// Nomad lost the folder. Only the log may be given up for a short outage, and never without a word.
// Nothing that a request has in the store may hold a secret.
func (w *world) checkKept(r *request) {
	for key, data := range w.bucket.objects {
		if path.Dir(key) == r.id {
			w.checkMasked(string(data))
		}
	}
	if r.state != queue.Completed || r.template != "batch" {
		return
	}
	stage := w.get(r).Stages["run"]
	_, body, err := w.store().OpenFile(w.ctx, kept.Handle(fmt.Sprint(stage.Outputs[kept.FilesOutput])), "uses")
	whole := err == nil && string(must(io.ReadAll(body))) == "file "+r.id && stage.Outputs[kept.ResultOutput] == r.id
	logged := len(must(w.store().Logs(w.ctx, r.id))) > 0
	switch {
	case whole && logged:
	case !strings.Contains(stage.Reason, "not kept"):
		w.violate("%s is completed with %v, a log: %t, and no word of a loss", r.id, stage.Outputs, logged)
	case !w.collected && !w.shrunk && (!whole || !w.bucket.wasAway):
		w.violate("%s has lost something for no cause: %s", r.id, stage.Reason)
	}
}

func (w *world) logsOf(r *request) (texts []string) {
	must(0, w.replicas[0].engine.Logs(w.replicas[0].ctx, w.get(r), workload.LogOptions{}, func(line workload.Line) error {
		texts = append(texts, line.Stage+"/"+line.Task+": "+line.Text)
		return nil
	}))
	return texts
}

const pipeline = `
stage "app" "first" {
  batch = true
  uses  = input.fault == "" ? "seven" : input.fault
}
stage "app" "second" {
  batch = true
  uses  = "twice ${stage.first.result}"
}`

func TestAResultOutlivesAReplicaThatDiesWhileItCollects(t *testing.T) {
	play(t, pipeline, func(w *world) {
		w.startReplica()
		died := false
		w.disturb = func() {
			for _, replica := range w.replicas {
				if !died && slices.ContainsFunc(replica.workers, func(k *worker) bool { return len(k.calls) > 0 && k.calls[0].Errand.Awaited }) {
					died = true
					replica.stop(true)
					return
				}
			}
		}
		r := w.submit("own", "a", inputs{})
		results := kept.ResultsOf(w.awaitState(r, queue.Completed).Stages)
		w.want(died && results["second"] == "twice seven", "died: %t, results: %v", died, results)
		w.want(slices.Equal(w.logsOf(r), []string{"first/first: using seven", "second/second: using twice seven"}), "its logs are %q", w.logsOf(r))
	})
}

func TestAStoreThatStaysAwayCostsNoVerdictAndNoResult(t *testing.T) {
	play(t, pipeline, func(w *world) {
		w.stopStoreFor(5 * time.Minute)
		r := w.submit("own", "a", inputs{})
		second := w.awaitState(r, queue.Completed).Stages["second"]
		w.want(second.Outputs[kept.ResultOutput] == "twice seven" && slices.Equal(second.Logs, []string{"using twice seven"}), "the stage is %+v", second)
		w.want(strings.Contains(second.Reason, "not kept its files or logs: the store is away") && r.count(queue.EventNotice) == 2, "the reason is %q", second.Reason)
	})
}

func TestAResultThatIsNotJSONFailsItsStage(t *testing.T) {
	play(t, pipeline, func(w *world) {
		f := w.awaitState(w.submit("own", "a", inputs{Fault: "nonsense"}), queue.Failed).Failure
		w.want(f.Reason == "invalid_result" && f.Stage == "first" && strings.Contains(f.Detail, "line 1, column 2"), "it failed of %+v", f)
	})
}

func TestEveryTryOfAFailedBatchKeepsItsLogAndTheLastItsFiles(t *testing.T) {
	play(t, `
stage "app" "run" {
  batch   = true
  fault   = input.fault
  retries = 2
}`, func(w *world) {
		r := w.submit("own", "a", inputs{Fault: "exit"})
		files := kept.FilesOf(w.awaitState(r, queue.Failed).Stages)
		w.want(len(w.logsOf(r)) == 3 && files["run"] != nil, "its logs are %q, and its files %v", w.logsOf(r), files)
	})
}

func TestAReplacedServiceKeepsItsLogAndAReleasedOneDoesNot(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.claim("web", inputs{Version: 1})
		w.change(r, inputs{Version: 2})
		w.awaitChange(r, queue.ChangeApplied)
		w.release(r)
		w.awaitState(r, queue.Released)
		w.want(slices.Equal(w.logsOf(r), []string{"web/web: using version 1"}), "its logs are %q", w.logsOf(r))
	})
}

func TestAStageThatNeedsAResultWhichNomadHasRemovedSaysSo(t *testing.T) {
	play(t, pipeline, func(w *world) {
		w.disturb = func() {
			for _, k := range w.replicas[0].workers {
				if len(k.calls) > 0 && k.calls[0].Errand.Awaited {
					w.collectGarbage()
				}
			}
		}
		doomed := w.submit("own", "a", inputs{})
		doomed.faulty = true
		r := w.awaitState(doomed, queue.Failed)
		w.want(r.Stages["first"].State == "done" && strings.Contains(r.Failure.Detail, "not kept its result or files or logs: Nomad had removed"), "it failed of %+v", r.Failure)
	})
}
