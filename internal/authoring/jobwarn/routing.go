package jobwarn

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const (
	spreads = "so one user's traffic would be spread over everyone's environments"
	remedy  = "put ${NOMAD_JOB_ID} or request.id in it, or use a route stage"

	ruleWarning        = "the %s rule %q is the same in other requests, " + spreads + "; " + remedy
	routerWarning      = "the Traefik router %q has the same name in other requests, and Traefik drops a router that is defined in different ways; " + remedy
	serviceWarning     = "Traefik balances over all services named %q, as other requests' are too, " + spreads + "; " + remedy
	defaultRuleWarning = "with no rule, Traefik routes by the service's name %q, which is the same in other requests, " + spreads + "; " + remedy
)

var (
	traefikRouter  = regexp.MustCompile(`(?i)^traefik\.(?:http|tcp|udp)\.routers\.((?:\$\{[^}]*\}|[^.])+)\.(.+)$`)
	traefikService = regexp.MustCompile(`(?i)^traefik\.(?:http|tcp|udp)\.services\.((?:\$\{[^}]*\}|[^.])+)\.`)
	// traefikFrontend is the rule of Traefik 1.
	traefikFrontend = regexp.MustCompile(`(?i)^traefik\.(?:[\w-]+\.)?frontend\.rule$`)

	// ownValue matches what Nomad expands differently for each request's job.
	ownValue = regexp.MustCompile(`\$\{(NOMAD_(JOB_ID|JOB_NAME|ALLOC_ID|SHORT_ALLOC_ID|ALLOC_NAME|META_usher_environment|` +
		`(HOST_PORT|HOST_ADDR|ADDR)_[^}]+))\}`)
	// ownName matches the shorthands for the job's name, which work only in a service's name.
	ownName   = regexp.MustCompile(`\$\{(JOB|BASE)\}`)
	expansion = regexp.MustCompile(`\$\{[^}]+\}`)
)

// route is a name or a rule by which a load balancer finds a service, and which
// requests must therefore not share.
type route struct {
	warning string
	// balancer is set for a rule.
	balancer, value string
	// tag is where it is written; it is empty for the service's own name.
	tag string
}

// published is a service or a container, with the tags or labels that a load balancer reads.
type published struct {
	name string
	tags []string
	// values are the job's own, for what Nomad expands on the node.
	values map[string]string
	at     region
}

// checkRouting warns of the routes that another request would have too.
func (in *inspection) checkRouting(file region) {
	all := publishedBy(in.Job, file)
	if !slices.ContainsFunc(all, func(p published) bool { return len(p.routes()) > 0 }) {
		return
	}
	twin := in.Twin()
	if twin == nil {
		return
	}
	shared := map[[2]string]bool{}
	for _, p := range publishedBy(twin, region{}) {
		for _, r := range p.routes() {
			shared[[2]string{r.warning, p.expand(r.value)}] = true
		}
	}
	for _, p := range all {
		routes := slices.DeleteFunc(p.routes(), func(r route) bool {
			value := p.expand(r.value)
			return ownValue.MatchString(value) || r.tag == "" && ownName.MatchString(value) || !shared[[2]string{r.warning, value}]
		})
		in.warnOfRoutes(p, routes)
	}
}

// warnOfRoutes names every fixed rule. Fixed names come to light once those are
// mended: most jobs have all of them fixed, and one line each would say little more.
func (in *inspection) warnOfRoutes(p published, fixed []route) {
	isRule := func(r route) bool { return r.warning == ruleWarning || r.warning == defaultRuleWarning }
	hasRule, seen := slices.ContainsFunc(fixed, isRule), map[[2]string]bool{}
	for _, r := range fixed {
		if hasRule && !isRule(r) || r.warning != ruleWarning && seen[[2]string{r.warning, r.value}] {
			continue
		}
		seen[[2]string{r.warning, r.value}] = true
		line := p.at.line("name", "Name")
		if key, _, _ := strings.Cut(r.tag, "="); r.tag != "" {
			line = p.at.lineOf(r.tag, key, r.value, key[max(strings.LastIndexAny(key, ".-"), 0):], "urlprefix-")
		}
		if r.balancer != "" {
			in.warn(line, r.warning, r.balancer, r.value)
		} else {
			in.warn(line, r.warning, r.value)
		}
	}
}

// expand fills in the job's meta and environment, which may lead to others.
func (p published) expand(text string) string {
	const deepest = 3
	for range deepest {
		text = expansion.ReplaceAllStringFunc(text, func(reference string) string {
			if value, set := p.values[reference[2:len(reference)-1]]; set && len(text) < 1<<12 {
				return value[:min(len(value), 1<<10)]
			}
			return reference
		})
	}
	return text
}

func (p published) routes() []route { return append(p.fabioRoutes(), p.traefikRoutes()...) }

func (p published) fabioRoutes() []route {
	var routes []route
	for _, tag := range p.tags {
		// A redirect sends nothing to the service.
		if rest, ok := strings.CutPrefix(strings.TrimSpace(tag), "urlprefix-"); ok && !strings.Contains(rest, " redirect=") {
			rule, _, _ := strings.Cut(rest, " ")
			routes = append(routes, route{ruleWarning, "Fabio", rule, tag})
		}
	}
	return routes
}

// traefikRoutes follows Traefik's defaults: a service that is enabled and has no
// rule gets one from its name, and so does its pool of servers if no tag names that.
func (p published) traefikRoutes() []route {
	var routes []route
	var enabled, hasRule, hasPool bool
	for _, tag := range p.tags {
		key, value, _ := strings.Cut(tag, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		router, pool := traefikRouter.FindStringSubmatch(key), traefikService.FindStringSubmatch(key)
		switch {
		case strings.EqualFold(key, "traefik.enable") && strings.EqualFold(value, "false"):
			return nil
		case strings.EqualFold(key, "traefik.enable"):
			enabled = true
		case router != nil:
			enabled, routes = true, append(routes, route{warning: routerWarning, value: router[1], tag: tag})
		case pool != nil:
			hasPool, routes = true, append(routes, route{warning: serviceWarning, value: pool[1], tag: tag})
		}
		if router != nil && strings.EqualFold(router[2], "rule") || traefikFrontend.MatchString(key) {
			enabled, hasRule, routes = true, true, append(routes, route{ruleWarning, "Traefik", value, tag})
		}
	}
	switch {
	case !enabled:
		return nil
	case p.name == "": // Nomad names the service after the job, and a container after the allocation
	case !hasRule:
		routes = append(routes, route{warning: defaultRuleWarning, value: p.name})
	case !hasPool:
		routes = append(routes, route{warning: serviceWarning, value: p.name})
	}
	return routes
}

func publishedBy(job *api.Job, file region) []published {
	var all []published
	for _, group := range job.TaskGroups {
		inGroup := file.named("group", "TaskGroups", *group.Name)
		all = append(all, publishedServices(group.Services, valuesOf(nil, job.Meta, group.Meta), inGroup)...)
		for _, task := range group.Tasks {
			inTask, values := inGroup.named("task", "Tasks", task.Name), valuesOf(task.Env, job.Meta, group.Meta, task.Meta)
			all = append(all, publishedServices(task.Services, values, inTask)...)
			inConfig, _ := inTask.field("config", "Config")
			all = append(all, published{tags: labelsOf(task.Config["labels"]), values: values, at: inConfig})
		}
	}
	return all
}

func publishedServices(services []*api.Service, values map[string]string, parent region) []published {
	var all []published
	for i, service := range services {
		if service == nil {
			continue
		}
		at := parent.nth("service", "Services", i, len(services))
		all = append(all, published{service.Name, service.Tags, values, at}, published{service.Name, service.CanaryTags, values, at})
		if service.Connect != nil && service.Connect.SidecarService != nil {
			all = append(all, published{service.Name, service.Connect.SidecarService.Tags, values, at})
		}
	}
	return all
}

// valuesOf gives what a job sets for its tasks, by the name that ${…} takes. Later meta wins.
func valuesOf(env map[string]string, metas ...map[string]string) map[string]string {
	values := map[string]string{}
	for _, meta := range metas {
		for key, value := range meta {
			values["NOMAD_META_"+key], values["NOMAD_META_"+strings.ToUpper(key)] = value, value
		}
	}
	maps.Copy(values, env)
	return values
}

// labelsOf writes a container's labels as tags. They come as a map or a list of maps.
func labelsOf(labels any) []string {
	var tags []string
	switch labels := labels.(type) {
	case []any:
		for _, part := range labels {
			tags = append(tags, labelsOf(part)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			if value, ok := labels[key].(string); ok {
				tags = append(tags, key+"="+value)
			}
		}
	}
	return tags
}
