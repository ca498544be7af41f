package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/queue"
)

// GivenFiles returns what a job stage's attribute "files" names.
func (e *Engine) GivenFiles(ctx context.Context, environment, stage string) ([]kept.Folder, error) {
	r, err := e.inspect(ctx, environment)
	if err != nil {
		return nil, err
	}
	var config struct {
		Files any `json:"files"`
	}
	if s := r.Stages[stage]; s != nil && json.Unmarshal([]byte(s.Config), &config) == nil {
		if folders, err := kept.Layout(config.Files); err == nil && len(folders) > 0 {
			return folders, nil
		}
	}
	return nil, fmt.Errorf("%w: stage %q is given no files", queue.ErrNotFound, stage)
}
