package templates

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// The messages that HCL and JSON job files share.
const (
	systemRefusal = `a %s job runs on every node, so a request cannot have a copy of its own; ` +
		`make it type = "service" or "batch", or run it in Nomad directly`
	batchOnlyRefusal  = `a %s job must have type = "batch", as in Nomad`
	staticPortWarning = "port %q is static, so only one request fits on each node; " +
		"remove static to let Nomad choose, and use \"to\" for the port inside a container"
	volumeWarning = "every request mounts the same volume %q and can overwrite the others' data; " +
		"make it read-only, or use the allocation's own directory"
	soleVolumeWarning = "the volume %q takes one writer at a time, so requests wait for each other and each finds the last one's data; " +
		"if they should not, make it read-only or use the allocation's own directory"
	lookupWarning = "the service name %q is looked up, but every request registers it, so this finds other requests' services; " +
		"pass the address in from an earlier stage, or put request.id in the name"
)

var (
	lookupCall     = regexp.MustCompile(`\{\{[^{}]*?\b(?:service|connect|nomadService)\s+(?:[^"{}|]*?\s)?\\?"(?:[\w-]+\.)?([\w-]+)[@|"\\]`)
	lookupDNS      = regexp.MustCompile(`([\w-]+)\.service\.(?:[\w-]+\.)?consul\b`)
	lookupUpstream = regexp.MustCompile(`(?:destination_name\s*=|"DestinationName"\s*:)\s*"([\w-]+)"`)
)

// inspect refuses the kinds of job that cannot be queued, and notes ports,
// uses of variables, and whatever does not suit many copies.
func (j *jobFile) inspect(label string, body *hclsyntax.Body) error {
	var p problems
	for _, b := range body.Blocks {
		switch {
		case b.Type != "job":
		case j.at.Filename != "":
			p.add(b.TypeRange, "a job file holds one job; put this one in a file and a stage of its own")
		default:
			j.at = b.TypeRange
			if len(b.Labels) > 0 {
				j.name = b.Labels[0]
			}
			j.inspectKind(body, b.Body, &p)
			j.inspectBlocks(b.Body)
			kind, _ := literalAttribute(b.Body, "type")
			j.batch = kind == "batch"
		}
	}
	if j.at.Filename == "" {
		p.add(lineOf(label, 1), "there is no job block; expected a Nomad job file, or a folder with %s", mainFile)
	}
	j.uses = variableUses(body)
	return p.err()
}

// inspectKind looks at how the job is started.
func (j *jobFile) inspectKind(file, job *hclsyntax.Body, p *problems) {
	kind, fixed := literalAttribute(job, "type")
	if kind == "system" || kind == "sysbatch" {
		p.add(job.Attributes["type"].NameRange, systemRefusal, kind)
		return
	}
	service := fixed && kind != "batch" || job.Attributes["type"] == nil
	for _, b := range job.Blocks {
		if b.Type == "parameterized" {
			j.dispatch = j.readDispatch(file, b)
		}
		if service && (b.Type == "parameterized" || b.Type == "periodic" && b.Body.Attributes["enabled"] == nil) {
			p.add(b.TypeRange, batchOnlyRefusal, b.Type)
		}
	}
}

func (j *jobFile) inspectBlocks(body *hclsyntax.Body) {
	// Nomad also takes a block written as an attribute.
	if body.Attributes["network"] != nil || body.Attributes["service"] != nil || body.Attributes["resources"] != nil {
		j.morePorts = true
	}
	for _, b := range body.Blocks {
		label := ""
		if len(b.Labels) > 0 {
			label = b.Labels[0]
		}
		switch b.Type {
		case "dynamic":
			j.morePorts = j.morePorts || slices.Contains([]string{"group", "task", "network", "port", "service"}, label)
		case "port":
			j.addPort(label)
			if static, _ := literalAttribute(b.Body, "static"); b.Body.Attributes["static"] != nil && static != "0" {
				j.warnings.add(b.TypeRange, staticPortWarning, label)
			}
		case "service":
			j.inspectService(b)
		case "volume":
			j.inspectVolume(b)
		case "template":
			j.inspectTemplate(b.Body)
		case "config":
			j.inspectMounts(b.Body)
		}
		j.inspectBlocks(b.Body)
	}
}

func (j *jobFile) inspectVolume(volume *hclsyntax.Block) {
	source, fixed := literalAttribute(volume.Body, "source")
	kind, _ := literalAttribute(volume.Body, "type")
	mode, _ := literalAttribute(volume.Body, "access_mode")
	if readOnly, _ := literalAttribute(volume.Body, "read_only"); fixed && readOnly != "true" {
		j.warnings.add(volume.TypeRange, warningForVolume(kind, mode), source)
	}
}

// warningForVolume says what it means that every request writes to one volume.
func warningForVolume(kind, accessMode string) string {
	if strings.HasSuffix(accessMode, "-single-writer") || kind == "csi" && accessMode == "single-node-writer" {
		return soleVolumeWarning
	}
	return volumeWarning
}

func (j *jobFile) addPort(label string) {
	if !slices.Contains(j.ports, label) {
		j.ports = append(j.ports, label)
	}
}

func (j *jobFile) inspectService(service *hclsyntax.Block) {
	if name, fixed := literalAttribute(service.Body, "name"); fixed {
		j.services = append(j.services, name)
	}
	// A service with no port, or with Connect, is given a label that the file
	// does not spell.
	port, fixed := literalAttribute(service.Body, "port")
	if fixed {
		j.addPort(port)
	}
	connect := slices.ContainsFunc(service.Body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == "connect" })
	j.morePorts = j.morePorts || !fixed || connect
}

func (j *jobFile) inspectTemplate(body *hclsyntax.Body) {
	opener, _ := literalAttribute(body, "left_delimiter")
	if data := body.Attributes["data"]; opener != "" && data != nil && len(data.Expr.Variables()) > 0 {
		j.openers = append(j.openers, opener)
	}
}

var hostMount = regexp.MustCompile(`^(/[^:$]*):[^:]*(:rw)?$`)

// inspectMounts looks at the volumes of the Docker and Podman drivers.
func (j *jobFile) inspectMounts(config *hclsyntax.Body) {
	volumes := config.Attributes["volumes"]
	if volumes == nil {
		return
	}
	if list, ok := volumes.Expr.(*hclsyntax.TupleConsExpr); ok {
		for _, expr := range list.Exprs {
			mount, _ := literal(expr)
			j.inspectMount(mount, expr.Range())
		}
	}
}

func (j *jobFile) inspectMount(mount string, at hcl.Range) {
	if match := hostMount.FindStringSubmatch(mount); match != nil {
		j.warnings.add(at, volumeWarning, match[1])
	}
}

// warnOfLookups names each look-up of a service that the template itself
// registers under a fixed name.
func (j *jobFile) warnOfLookups(registered []string, warnings *problems) {
	line := 0
	for text := range strings.Lines(j.text) {
		line++
		text = strings.ReplaceAll(text, `\n`, " ")
		for _, pattern := range []*regexp.Regexp{lookupCall, lookupDNS, lookupUpstream} {
			for _, match := range pattern.FindAllStringSubmatch(text, -1) {
				if slices.Contains(registered, match[1]) {
					warnings.add(lineOf(j.at.Filename, line), lookupWarning, match[1])
				}
			}
		}
	}
}
