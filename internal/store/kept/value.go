package kept

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/usherq/usher/queue"
)

// The outputs of a batch stage that come from what its tasks wrote.
const (
	ResultOutput = "result"
	FilesOutput  = "files"
)

const (
	// Route is where a task's node fetches the files that its stage is given.
	Route = "/environment/files"
	// FilesLost is the reason of a stage that cannot be given them.
	FilesLost = "files_lost"
)

const (
	handlePrefix = "usher-files:"
	lostPrefix   = "usher-files-lost: "
	longestName  = 255
)

var handlePattern = regexp.MustCompile(`^` + handlePrefix + `([^/.][^/]*/files\.[0-9a-f]{32})$`)

// Handle stands for the files of one run in a template's values. It cannot be guessed, so
// only who may read the request, or was given its outputs, can pass the files to a job.
type Handle string

// Lost is the handle of files that were not kept.
func Lost(why string) Handle { return Handle(lostPrefix + why) }

// WhyLost is empty unless the files were not kept.
func (h Handle) WhyLost() string {
	if why, lost := strings.CutPrefix(string(h), lostPrefix); lost {
		return why
	}
	return ""
}

// key is empty for a text that is no handle.
func (h Handle) key() string {
	if match := handlePattern.FindStringSubmatch(string(h)); match != nil {
		return match[1]
	}
	return ""
}

// ResultsOf returns, by stage, the results that a request's batches have written.
func ResultsOf(stages map[string]queue.StageStatus) map[string]any {
	results := map[string]any{}
	for name, stage := range stages {
		if _, batch := stage.Outputs["exit_codes"]; batch && stage.Outputs[ResultOutput] != nil {
			results[name] = stage.Outputs[ResultOutput]
		}
	}
	return results
}

// FilesOf returns, by stage, the handles of the files that a request's batches have written.
// That is a value for a job's attribute "files", which gives each stage's a folder. So is a list
// of such values, one for each member of an array: the files then arrive as INDEX/STAGE/NAME.
func FilesOf(stages map[string]queue.StageStatus) map[string]any {
	files := map[string]any{}
	for name, stage := range stages {
		if text, _ := stage.Outputs[FilesOutput].(string); Handle(text).key() != "" || Handle(text).WhyLost() != "" {
			files[name] = text
		}
	}
	return files
}

// Folder is where one run's files go, relative to the place that all are put in.
// It has no handle if it stays empty.
type Folder struct {
	Path   string
	Handle Handle
}

// Layout reads the value of a job's attribute "files". A handle is a run's files, an object a folder
// for each key, a list a folder for each index, and null nothing.
func Layout(value any) ([]Folder, error) { return layout(".", value) }

func layout(at string, value any) (folders []Folder, _ error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case string:
		if handle := Handle(value); handle.key() != "" || handle.WhyLost() != "" {
			return []Folder{{at, handle}}, nil
		}
	case []any:
		byIndex := make(map[string]any, len(value))
		for i, item := range value {
			byIndex[strconv.Itoa(i)] = item
		}
		return layout(at, byIndex)
	case map[string]any:
		folders = []Folder{{Path: at}}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if !PlainName(name) {
				return nil, fmt.Errorf("files: %.70q cannot be the name of a folder", name)
			}
			below, err := layout(path.Join(at, name), value[name])
			if err != nil {
				return nil, err
			}
			folders = append(folders, below...)
		}
		return folders, nil
	}
	return nil, fmt.Errorf("%s must be a batch's files, such as stage.NAME.files, or an object or a list of those",
		strings.ReplaceAll(path.Join("files", at), "/", "."))
}

// PlainName reports whether a text names one entry of a folder, on any system and in any listing.
func PlainName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= longestName &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r == '\\' || r == utf8.RuneError || unicode.IsControl(r) })
}
