package console

import (
	"cmp"
	"fmt"

	"github.com/usherq/usher/internal/wire"
)

type filesData struct {
	excerpt[wire.File]
	Request *shown
	// Missing says by stage why its files cannot be had.
	Missing map[string]string
}

func filesPage(v *visit) (*page, error) {
	r, err := v.loadRequest()
	if err != nil {
		return nil, err
	}
	if r.Members != nil { // Only its members have any.
		return &page{redirect: "/ui/requests/" + r.ID + "/members"}, nil
	}
	var files wire.Files
	if err := v.get("/job/"+r.ID+"/files", &files); err != nil {
		return nil, err
	}
	data := filesData{Request: r, Missing: files.Missing}
	data.excerpt, err = excerptOf(v, files.Items)
	return &page{file: "files.html", Title: "Logs and files of " + cmp.Or(r.Name, r.ID), Section: "requests", Live: r.live(), Data: data}, err
}

// JobStages lists the stages that run tasks, parents first.
func (d filesData) JobStages() (names []string) {
	for _, name := range d.Request.Order {
		if d.Request.Stages[name].Kind == "job" {
			names = append(names, name)
		}
	}
	return names
}

// Size writes a file's size in the largest unit of which it has one.
func (filesData) Size(file wire.File) string {
	size, unit := float64(file.Size), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	return fmt.Sprint(roughly(size), " ", unit)
}
