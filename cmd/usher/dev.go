package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/templates"
)

// dev is usher serve with a stack of its own around it.
type dev struct {
	*app
	serve   serveFlags
	options devstack.Options
}

func devCommand(a *app) *cobra.Command {
	d := &dev{app: a, options: devstack.Options{Redis: devstack.RedisOptions{Durable: true}}}
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run Usher with a Redis, Consul and Nomad of its own, to try it",
		Long: `Start Redis, Consul and Nomad on free loopback ports, load the example templates,
and serve until Ctrl-C, which stops everything and keeps nothing. It needs neither
root nor Docker. Tasks run as you, so submit only jobs that you trust.

The three programs are looked for in $USHER_TOOLS, in .tools/bin at or above the
working directory or this program, and on PATH. If one is missing and $USHER_TOOLS
is not set, all three are fetched, once, into the folder usher in your cache folder.

With --docker, jobs may also use the engine that $DOCKER_HOST names, or else the
machine's own. Bridge mode needs root and the CNI plugins as well.

With --new-nomad it runs Nomad 1.11, which volumes need, and fetches that in the same
way. There is then no Consul, so services need provider = "nomad"; the examples get it.

Any flag of usher serve but --redis may be given.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	flags := command.Flags()
	d.serve.register(flags)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "listen" })
	// Browsers and curl resolve every name under localhost, so routes need no DNS.
	d.serve.Gateway.Listen, d.serve.GatewayPorts = "127.0.0.1:0", "4710-4799"
	d.serve.logLevel = "warn" // or the log would scroll the advice away
	flags.IntVar(&d.options.CPU, "cpu", 100_000, "the `MHz` that Nomad may hand out")
	flags.IntVar(&d.options.MemoryMB, "memory", 20_000, "the `MB` that Nomad may hand out; try 300 to see guestbooks wait")
	flags.BoolVar(&d.options.NewNomad, "new-nomad", false, "run Nomad 1.11, which has volumes, and no Consul")
	flags.BoolVar(&d.options.Docker, "docker", false, "let jobs use the docker driver as well as raw_exec")
	flags.StringVar(&d.options.CNIPath, "cni-path", "", "the `folder` of the CNI plugins, for bridge mode (default: Nomad's, /opt/cni/bin)")
	flags.StringVar(&d.options.InfraImage, "infra-image", "", "with --docker, the `image` that holds a bridge network open (default: Nomad's, which it pulls)")
	return command
}

func (d *dev) run(ctx context.Context) error {
	if err := checkFree(d.serve.Listen); err != nil {
		return err
	}
	servers := "Redis, Consul and Nomad"
	if d.options.NewNomad { // It places no job beside the only Consul that can be had.
		d.options.NoConsul, servers = true, "Redis and Nomad"
	}
	if err := devstack.FetchMissing(ctx, d.options, d.stderr); err != nil {
		return err
	}
	forgetOtherClusters()
	d.note("Starting %s...", servers)
	stack, err := devstack.Start(ctx, d.options)
	if err != nil {
		return err
	}
	defer func() {
		d.note("Stopping the jobs, %s...", servers)
		stack.Stop()
	}()
	if err := d.prepare(ctx, stack); err != nil {
		return err
	}
	replica, err := d.serve.server(ctx, d.app)
	if err != nil {
		return err
	}
	d.welcome(replica.URL(), stack)
	return replica.Run(ctx)
}

// checkFree reports a taken address before anything slow is started.
func checkFree(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; if another Usher is running, stop it or give --listen HOST:PORT", err)
	}
	return listener.Close()
}

// forgetOtherClusters keeps a token or namespace that the shell holds for a real cluster out of this one.
func forgetOtherClusters() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "CONSUL_") {
			_ = os.Unsetenv(name)
		}
	}
}

// prepare points the server at the stack, and gives the stack the examples and their program.
func (d *dev) prepare(ctx context.Context, stack *devstack.Stack) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	d.serve.Redis, d.serve.Store = stack.RedisURL, cmp.Or(d.serve.Store, filepath.Join(stack.Dir, "store"))
	err = errors.Join(stack.Provide("usher", self), os.Setenv("NOMAD_ADDR", stack.NomadAddr), os.Setenv("CONSUL_HTTP_ADDR", stack.ConsulAddr))
	if err != nil {
		return err
	}
	return storeFlags{stack.RedisURL, d.serve.Installation}.with(func(client redis.UniversalClient, prefix string) error {
		return d.loadExamples(ctx, templates.NewStore(client, prefix))
	})
}

// dockerExample is the one example that cannot run without --docker.
const dockerExample = "visits"

func (d *dev) loadExamples(ctx context.Context, store *templates.Store) error {
	for _, example := range templates.Examples() {
		if example.Name == dockerExample && !d.options.Docker {
			continue
		}
		if d.options.NoConsul {
			useNomadServices(example)
		}
		_, err := store.Push(ctx, example, templates.PushOptions{Author: "usher dev", Message: "The built-in example", Check: d.checkExample})
		if err != nil && !errors.Is(err, errLeftOut) {
			return fmt.Errorf("load the example %s: %w", example.Name, err)
		}
	}
	return nil
}

var errLeftOut = errors.New("the example is left out")

// checkExample leaves out one that would start jobs that nobody asked for, or that needs a newer Nomad.
func (d *dev) checkExample(_ context.Context, template *templates.Template) error {
	hasVolume := slices.ContainsFunc(template.Stages, func(s *templates.Stage) bool { return s.Kind == volumeref.Kind })
	if template.Pool != nil || hasVolume && !d.options.NewNomad {
		return errLeftOut
	}
	return nil
}

var (
	serviceBlock    = regexp.MustCompile(`(?m)^( *)service \{$`)
	serviceProvider = regexp.MustCompile(`(?m)^ *provider *=`)
)

// useNomadServices gives an example's services to Nomad, in the files that leave them to Consul.
func useNomadServices(example templates.Source) {
	for name, text := range example.Files {
		if !serviceProvider.Match(text) {
			example.Files[name] = serviceBlock.ReplaceAll(text, []byte("$0\n$1  provider = \"nomad\""))
		}
	}
}

func (d *dev) welcome(url string, stack *devstack.Stack) {
	addresses := map[string]string{"usher": url, "nomad": stack.NomadAddr, "consul": stack.ConsulAddr, "redis": stack.RedisURL, "logs": stack.Dir}
	if d.options.NoConsul {
		delete(addresses, "consul")
	}
	var setUp string
	if folder := folderOffPath(); folder != "" {
		setUp += fmt.Sprintf("  export PATH=%q\n", folder+":$PATH")
	}
	if url != client.DefaultAddr {
		setUp += "  export USHER_ADDR=" + url + "\n"
	}
	var inDocker string
	if d.options.Docker {
		inDocker = fmt.Sprintf("  usher submit %-12s # starts one in Docker\n", dockerExample)
	}
	_ = d.show(addresses, func() {
		d.say(`
Usher is ready at %s

  Nomad   %s
  Consul  %s
  Redis   %s
  Logs    %s/*/log

In another terminal, try:

%s  usher submit guestbook    # starts an environment and prints its URL
%s  usher status              # lists your requests
  usher release ID          # removes one

Ctrl-C stops everything.`, url, stack.NomadAddr, cmp.Or(addresses["consul"], `none; give services provider = "nomad"`), stack.RedisURL, stack.Dir, setUp, inDocker)
	})
}

// folderOffPath is this program's folder, unless typing usher already runs it.
func folderOffPath() string {
	self, _ := os.Executable()
	typed, _ := exec.LookPath("usher")
	if resolved, err := filepath.EvalSymlinks(typed); err == nil && resolved == self {
		return ""
	}
	return filepath.Dir(self)
}
