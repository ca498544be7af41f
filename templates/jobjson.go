package templates

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// jsonObject is part of a JSON job. Nomad matches its keys in any case.
type jsonObject map[string]any

func (o jsonObject) get(key string) any {
	if exact, ok := o[key]; ok {
		return exact
	}
	for name, field := range o {
		if strings.EqualFold(name, key) {
			return field
		}
	}
	return nil
}

func (o jsonObject) text(key string) string {
	if field := o.get(key); field != nil {
		return fmt.Sprint(field)
	}
	return ""
}

func (o jsonObject) texts(key string) (texts []string) {
	list, _ := o.get(key).([]any)
	for _, element := range list {
		texts = append(texts, fmt.Sprint(element))
	}
	return texts
}

func (o jsonObject) object(key string) jsonObject {
	object, _ := o.get(key).(map[string]any)
	return object
}

func (o jsonObject) objects(key string) []jsonObject {
	list, _ := o.get(key).([]any)
	objects := make([]jsonObject, len(list))
	for i, element := range list {
		objects[i], _ = element.(map[string]any)
	}
	return objects
}

// readJSONJob reads a job in the form of Nomad's API, bare or wrapped in "Job".
func readJSONJob(label, text string) (*jobFile, error) {
	decoded, err := decodeJSON([]byte(text))
	if syntax := new(jsonError); errors.As(err, &syntax) {
		return nil, problemAt(lineOf(label, syntax.line), "the job is not valid JSON: %s", err)
	}
	top, _ := decoded.(map[string]any)
	job := jsonObject(top)
	if wrapped := job.object("Job"); wrapped != nil {
		job = wrapped
	}
	j := &jobFile{name: job.text("ID"), at: lineOf(label, 1), text: text, batch: job.text("Type") == "batch"}
	if j.name == "" {
		j.name = job.text("Name")
	}
	switch kind := job.text("Type"); {
	case kind == "system" || kind == "sysbatch":
		return nil, problemAt(j.find(`"`+kind+`"`), systemRefusal, kind)
	case len(job.objects("TaskGroups")) == 0:
		return nil, problemAt(j.at, `the job has no "TaskGroups"; expected the JSON that "nomad job run -output" prints`)
	}
	if block := job.object("ParameterizedJob"); block != nil {
		j.dispatch = &dispatch{
			at: j.find(`"ParameterizedJob"`), payload: block.text("Payload"),
			required: block.texts("MetaRequired"), optional: block.texts("MetaOptional"),
		}
	}
	for _, group := range job.objects("TaskGroups") {
		j.inspectJSONGroup(group)
	}
	return j, nil
}

func (j *jobFile) inspectJSONGroup(group jsonObject) {
	networks, services := group.objects("Networks"), group.objects("Services")
	for _, task := range group.objects("Tasks") {
		networks = append(networks, task.object("Resources").objects("Networks")...)
		services = append(services, task.objects("Services")...)
		mounts, _ := task.object("Config").get("volumes").([]any)
		for _, mount := range mounts {
			j.inspectMount(fmt.Sprint(mount), j.find(`"volumes"`))
		}
	}
	for _, network := range networks {
		for _, port := range network.objects("DynamicPorts") {
			j.addPort(port.text("Label"))
		}
		for _, port := range network.objects("ReservedPorts") {
			j.addPort(port.text("Label"))
			j.warnings.add(j.find(`"ReservedPorts"`), staticPortWarning, port.text("Label"))
		}
	}
	for _, service := range services {
		j.services = append(j.services, service.text("Name"))
		if label := service.text("PortLabel"); label != "" {
			j.addPort(label)
		}
		j.morePorts = j.morePorts || service.text("PortLabel") == "" || service.get("Connect") != nil
	}
	volumes := group.object("Volumes")
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		if volume := volumes.object(name); volume.text("ReadOnly") != "true" {
			j.warnings.add(j.find(`"Volumes"`), warningForVolume(volume.text("Type"), volume.text("AccessMode")), volume.text("Source"))
		}
	}
}

// find gives the first line that holds a text, since decoded JSON has no positions.
func (j *jobFile) find(text string) hcl.Range {
	at := max(strings.Index(j.text, text), 0)
	return lineOf(j.at.Filename, 1+strings.Count(j.text[:at], "\n"))
}
