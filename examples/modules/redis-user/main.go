// Command redis-user is a stage module that gives each environment its own ACL
// user, and a key prefix that only that user can touch, in a shared Redis.
//
//	USHER_MODULE_SECRET=… REDIS_URL=redis://admin:…@cache:6379 redis-user -listen 127.0.0.1:4801
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/stages"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:4801", "the address to serve on")
	limit := flag.Int("limit", 1000, "how many users there may be before requests wait")
	flag.Parse()
	log.Fatal(serve(*listen, *limit))
}

func serve(address string, limit int) error {
	secrets := strings.Fields(os.Getenv("USHER_MODULE_SECRET"))
	if len(secrets) == 0 {
		return errors.New("set USHER_MODULE_SECRET to the secret with which the module is registered")
	}
	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	if err != nil {
		return fmt.Errorf("set REDIS_URL to the shared Redis, as a user who may run ACL: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("serving on http://%s\n", listener.Addr())
	server := http.Server{
		Handler:     stages.Handler(users{redis: redis.NewClient(options), limit: limit}, stages.HandlerOptions{Secrets: secrets}),
		ReadTimeout: 10 * time.Second,
	}
	return server.Serve(listener)
}
