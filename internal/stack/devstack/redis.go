package devstack

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// RedisOptions configures one Redis server.
type RedisOptions struct {
	// Durable syncs every write to disk before it is acknowledged. Without it
	// a restart comes back empty.
	Durable bool
	// Sentinel runs a Sentinel instead of a data server.
	Sentinel bool
	// Config holds further lines of redis.conf.
	Config []string
}

// StartRedis starts a Redis server that keeps its files in dir.
func StartRedis(ctx context.Context, dir string, options RedisOptions) (*Server, error) {
	program, err := findRedis()
	if err != nil {
		return nil, err
	}
	server, err := newServer("redis", dir, program)
	if err != nil {
		return nil, err
	}
	server.command.Args = []string{filepath.Join(dir, "redis.conf")}
	if options.Sentinel {
		server.command.Args = append(server.command.Args, "--sentinel")
	}
	server.ready = func(ctx context.Context) error { return pingRedis(ctx, server.Addr) }

	err = os.WriteFile(server.command.Args[0], []byte(redisConfig(server.ports[0], options)), 0o600)
	if err == nil {
		err = server.Start(ctx)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

func redisConfig(ports *Ports, options RedisOptions) string {
	lines := []string{"bind 127.0.0.1", fmt.Sprint("port ", ports.First)}
	if !options.Sentinel {
		lines = append(lines, `save ""`, "repl-diskless-sync-delay 0", fmt.Sprint("cluster-port ", ports.First+1))
	}
	if options.Durable {
		lines = append(lines, "appendonly yes", "appendfsync always")
	}
	return strings.Join(append(lines, options.Config...), "\n") + "\n"
}

// pingRedis speaks the protocol itself because go-redis logs every refused
// connection, and a server that is starting refuses a few.
func pingRedis(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	if _, err := conn.Write([]byte("PING\r\n")); err != nil {
		return err
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return err
	}
	if !strings.HasPrefix(reply, "+PONG") && !strings.HasPrefix(reply, "-NOAUTH") {
		return fmt.Errorf("PING answered %s", strings.TrimSpace(reply))
	}
	return nil
}
