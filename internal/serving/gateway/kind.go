package gateway

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// noPort is the reason of the pending failure when every TCP port is taken.
const noPort = "no_port"

// maxBusyPorts bounds how many ports held by other programs one Apply tries.
const maxBusyPorts = 64

// troubled is the stage's state between its service's failure and its recovery.
const troubled = `{"troubled":true}`

//go:embed route.json
var description []byte

// Kind returns the module for stages of the kind "route".
func (g *Gateway) Kind() stages.Module { return kind{g} }

type kind struct{ *Gateway }

type config struct {
	To struct {
		Address   string
		Instances []struct{ Address string }
	}
	settings
}

// settings is the part of a config that a plan can read, since "to" may be a placeholder of any shape.
type settings struct {
	Protocol, Mode, Access string
	Activity               activity
}

func (s settings) tcp() bool     { return s.Protocol == "tcp" }
func (s settings) private() bool { return s.Access == "owner" }

// offered lists the instances that should get calls now, oldest first.
func (c config) offered() []string {
	if c.To.Instances == nil && c.To.Address != "" {
		return []string{c.To.Address}
	}
	var addresses []string
	for _, instance := range c.To.Instances {
		addresses = append(addresses, instance.Address)
	}
	return addresses
}

func (kind) Describe(context.Context) (d stages.Description, err error) {
	if err := json.Unmarshal(description, &d); err != nil {
		return d, fmt.Errorf("read the description of the route kind: %w", err)
	}
	return d, nil
}

func (k kind) Read(ctx context.Context, call stages.Call) (stages.Reading, error) {
	_, stored, err := k.store.ofStage(ctx, stageKey(call.Environment, call.Stage))
	return stages.Reading{Missing: err == nil && stored == nil}, err
}

func (k kind) Plan(_ context.Context, call stages.Call) (stages.Plan, error) {
	if call.Action == stages.Destroy {
		return stages.Plan{}, nil
	}
	var now, before settings
	_, _ = json.Unmarshal(call.Config, &now), json.Unmarshal(call.Previous, &before) // a placeholder is left out
	plan := stages.Plan{Failure: k.unable(now), Replace: len(call.Previous) > 0 && now.tcp() != before.tcp()}
	switch console, _ := url.Parse(k.options.Console); {
	case !now.private():
	case !k.options.Auth.On():
		plan.Warnings = []string{"this server has no authentication, so the route lets in anyone who has its address"}
	case console != nil && net.ParseIP(console.Hostname()).IsUnspecified():
		plan.Warnings = []string{"browsers cannot sign in at " + k.options.Console + "; start usher serve with --console-url"}
	}
	return plan, nil
}

func (k kind) unable(s settings) *failure.Failure {
	switch rules := s.Activity; {
	case s.tcp() && s.private():
		return failure.New(failure.InvalidConfig, `a TCP route cannot have access = "owner", since TCP has no way to say who calls; give the service a password, such as a secret stage makes`)
	case s.tcp() && (rules.Count == countCalls || rules.Ask != "" || len(rules.Ignore) > 0):
		return failure.New(failure.InvalidConfig, `a TCP route has no calls or paths, so its activity can only count "traffic" or "none"`)
	case k.listener == nil:
		return failure.New(failure.InvalidConfig, "a route needs the gateway, which is off; start usher serve with --gateway-listen and --gateway-domain")
	case s.tcp() && k.options.Ports == Ports{}:
		return failure.New(failure.InvalidConfig, "a TCP route needs a range of ports; start usher serve with --gateway-ports LOW-HIGH")
	}
	return nil
}

func (k kind) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	var c config
	if err := json.Unmarshal(call.Config, &c); err != nil {
		return failed(failure.New(failure.InvalidConfig, `"to" must be a service, such as stage.web.services.http: %v`, err)), nil
	}
	targets, refusal := ownTargets(call, c)
	if refusal == nil {
		refusal = k.unable(c.settings)
	}
	if refusal != nil {
		return failed(refusal), nil
	}
	stage := stageKey(call.Environment, call.Stage)
	k.sweeper.written.add(stage)
	name, before, err := k.open(ctx, stage, c)
	if err != nil {
		return stages.Result{}, err
	}
	next := record{
		Environment: call.Environment, Port: before.Port, Targets: targets, Activity: c.Activity,
		Private: c.private(), WasPrivate: before.Private || before.WasPrivate,
	}
	if c.tcp() && next.Port == 0 {
		if next.Port, err = k.takePort(ctx, name); err != nil {
			return stages.Result{}, err
		}
		if next.Port == 0 {
			return failed(&failure.Failure{Class: failure.Pending, Reason: noPort,
				Detail: fmt.Sprintf("no port of the gateway's range %s is free", k.options.Ports)}), nil
		}
	}
	result := stages.Result{Status: stages.Done}
	if string(call.State) == troubled && c.To.Instances == nil {
		result.Again = stages.Duration(time.Second)
	}
	if c.Mode == "primary" {
		result.Notice = next.elect(before.Primary)
	}
	result.Outputs = k.front.outputs(name, next)
	if err := k.store.save(ctx, stage, name, next); err != nil {
		return stages.Result{}, err
	}
	return result, k.sync(ctx, name)
}

// ownTargets keeps the gateway from being pointed at anything but the
// environment's own allocations. An address that was accepted before and is no
// longer among them belongs to an allocation that has ended, and is left out.
func ownTargets(call stages.Call, c config) (targets []string, _ *failure.Failure) {
	accepted := bytes.Equal(call.Config, call.Previous)
	for _, address := range c.offered() {
		if slices.Contains(call.Endpoints, address) {
			targets = append(targets, address)
		} else if !accepted {
			return nil, failure.New(failure.InvalidConfig,
				"%q is not an address of this request's own allocations, and a route leads nowhere else", address)
		}
	}
	return targets, nil
}

// open returns the name of the stage's route, and its record if it has one. A
// route of the other protocol is removed first.
func (k kind) open(ctx context.Context, stage string, c config) (string, record, error) {
	var before record
	_, stored, err := k.store.ofStage(ctx, stage)
	switch {
	case stored == nil:
	case c.tcp() == (stored.Port != 0):
		before = *stored
	default:
		err = k.remove(ctx, stage, nil)
	}
	if err != nil {
		return "", before, err
	}
	name, err := k.store.name(ctx, stage)
	return name, before, err
}

// takePort reserves a port that no other program on this host holds, or
// returns 0.
func (k kind) takePort(ctx context.Context, name string) (int, error) {
	var busy []int
	last := 0
	for {
		port, err := k.store.reserve(ctx, name, k.options.Ports, last)
		if err != nil || port == 0 {
			return 0, err
		}
		if k.isFree(ctx, port) {
			return port, nil
		}
		if slices.Contains(busy, port) || len(busy) == maxBusyPorts {
			return 0, nil
		}
		busy, last = append(busy, port), port
	}
}

// elect keeps the primary while it is healthy, and otherwise promotes the
// oldest standby. It returns the news of a promotion.
func (r *record) elect(primary string) (notice string) {
	r.Primary = primary
	if len(r.Targets) == 0 {
		return ""
	}
	if !slices.Contains(r.Targets, primary) {
		r.Primary = r.Targets[0]
	}
	r.Targets = []string{r.Primary}
	if primary == "" || primary == r.Primary {
		return ""
	}
	return fmt.Sprintf("the primary %s is not healthy; promoted the standby %s", primary, r.Primary)
}

func (k kind) Destroy(ctx context.Context, call stages.Call) (stages.Result, error) {
	return stages.Result{Status: stages.Done}, k.remove(ctx, stageKey(call.Environment, call.Stage), &call.Request)
}

// sleep keeps a route's name and port, until the next Apply gives it targets again.
func (k kind) sleep(ctx context.Context, stage string) error {
	name, stored, err := k.store.ofStage(ctx, stage)
	if stored == nil {
		return err
	}
	stored.Targets, stored.Primary, stored.Asleep = nil, "", true
	if err := k.store.save(ctx, stage, name, *stored); err != nil {
		return err
	}
	return k.sync(ctx, name)
}

// Notify puts the route to sleep with its environment.
//
// The rest is for a "to" that the template built from a bare address. That does not
// change when its allocation ends, so the engine sees nothing to follow, and Nomad
// can give the port to a stranger. Such a route is applied again and again while
// its service is in trouble, which holds it against Call.Endpoints.
func (k kind) Notify(ctx context.Context, call stages.Call, event stages.Event) (stages.Reaction, error) {
	if event.Type == stages.EventAsleep {
		return stages.Reaction{State: json.RawMessage("{}")}, k.sleep(ctx, stageKey(call.Environment, call.Stage))
	}
	state, matters := map[string]string{stages.EventFailed: troubled, stages.EventRestarted: "{}"}[event.Type]
	if !matters || event.Relation != "parent" {
		return stages.Reaction{}, nil
	}
	return stages.Reaction{Apply: true, State: json.RawMessage(state)}, nil
}

func failed(f *failure.Failure) stages.Result {
	return stages.Result{Status: stages.Failed, Failure: f}
}
