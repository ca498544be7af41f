package kinds

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/stages"
)

// giveFiles has each task's node fetch the files from Usher, and unpack them in the task's local folder.
func giveFiles(call stages.Call, files any, job *api.Job) error {
	if call.Provisional {
		return nil
	}
	folders, err := kept.Layout(files)
	if err != nil {
		return failure.New(failure.InvalidConfig, "%v", err)
	}
	for _, folder := range folders {
		if why := folder.Handle.WhyLost(); why != "" {
			return failure.New(kept.FilesLost, "the files for local/%s were not kept: %s", folder.Path, why)
		}
	}
	// Nomad refuses an archive without a file.
	if !slices.ContainsFunc(folders, func(folder kept.Folder) bool { return folder.Handle != "" }) {
		return nil
	}
	// Other files make another job, so that a change runs it again.
	layout, _ := json.Marshal(folders) // Texts can be encoded.
	version := sha256.Sum256(layout)
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Env["USHER_ADDR"] != "" || task.Env["USHER_TOKEN"] != "" {
				return failure.New(failure.InvalidConfig, "task %q sets USHER_ADDR or USHER_TOKEN, with which its files are fetched; give its own values other names", task.Name)
			}
			task.Artifacts = append(task.Artifacts, &api.TaskArtifact{
				GetterSource:  new(fmt.Sprintf("${USHER_ADDR}%s?version=%x", kept.Route, version[:8])),
				GetterHeaders: map[string]string{"Authorization": "Bearer ${USHER_TOKEN}"},
				GetterOptions: map[string]string{"archive": "tar"},
				RelativeDest:  new("local/"),
			})
		}
	}
	return nil
}
