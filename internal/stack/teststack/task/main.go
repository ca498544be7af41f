// Task is the program that tests run in Nomad. It serves HTTP on loopback and
// misbehaves as its flags and routes tell it to.
//
//	/, /health     200, or 503 while sick
//	/sick, /well   switch between the two
//	/hiccup        answer the next call of / or /health with 503
//	/refusals      how many calls were answered with 503
//	/env           the environment as a JSON object
//	/env/NAME      one variable as text
//	/args          the arguments after the flags, as a JSON list
//	/echo          a websocket that sends back each text message
//	/pid           the process ID
//	/say?text=T    write a line to standard output; with &stderr=1, to standard error
//	/exit?code=N   exit
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coder/websocket"
)

var (
	port       = flag.String("port", os.Getenv("NOMAD_PORT_http"), "port to serve on; with none it only runs")
	say        = flag.String("say", "", "line to write to standard output at the start")
	complain   = flag.String("complain", "", "line to write to standard error at the start")
	record     = flag.String("record", "", "file to append the allocation ID to at each start")
	recordExit = flag.String("record-exit", "", "the same, just before it exits as -exit says")
	boot       = flag.Duration("boot", 0, "time to wait before serving or exiting")
	gate       = flag.String("gate", "", "file to wait for before serving or exiting")
	exit       = flag.Int("exit", -1, "exit with this code instead of serving")
	failures   = flag.Int("failures", 0, "exit with 1 at this many first starts in each allocation")
	slowStop   = flag.Duration("slow-stop", 0, "time to linger after being told to stop")
	stopGate   = flag.String("stop-gate", "", "file to wait for after being told to stop")
	startSick  = flag.Bool("sick", false, "start sick")
)

func main() {
	flag.Parse()
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	announce()
	go run()
	<-stop
	time.Sleep(*slowStop)
	awaitFile(*stopGate)
}

func announce() {
	if *say != "" {
		fmt.Println(*say)
	}
	if *complain != "" {
		fmt.Fprintln(os.Stderr, *complain)
	}
	recordIn(*record)
}

func recordIn(path string) {
	if path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			log.Fatal(err)
		}
		defer file.Close()
		fmt.Fprintln(file, os.Getenv("NOMAD_ALLOC_ID"))
	}
}

func run() {
	time.Sleep(*boot)
	awaitFile(*gate)
	if *exit >= 0 {
		recordIn(*recordExit)
		os.Exit(*exit)
	}
	if *failures > 0 && countStart() <= *failures {
		os.Exit(1)
	}
	if *port != "" {
		log.Fatal(http.ListenAndServe("127.0.0.1:"+*port, routes()))
	}
}

// countStart returns the number of this start, which it keeps in the task's folder.
func countStart() int {
	path := filepath.Join(os.Getenv("NOMAD_TASK_DIR"), "starts")
	marks, _ := os.ReadFile(path) // There is no file at the first start.
	if err := os.WriteFile(path, append(marks, '.'), 0o600); err != nil {
		log.Fatal(err)
	}
	return len(marks) + 1
}

func awaitFile(path string) {
	for path != "" {
		if _, err := os.Stat(path); err == nil {
			return
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func routes() http.Handler {
	var sick, hiccup atomic.Bool
	var refusals atomic.Int64
	sick.Store(*startSick)
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		if hiccup.Swap(false) || sick.Load() {
			refusals.Add(1)
			http.Error(w, "sick", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "ok")
	})
	mux.HandleFunc("/sick", func(http.ResponseWriter, *http.Request) { sick.Store(true) })
	mux.HandleFunc("/well", func(http.ResponseWriter, *http.Request) { sick.Store(false) })
	mux.HandleFunc("/hiccup", func(http.ResponseWriter, *http.Request) { hiccup.Store(true) })
	mux.HandleFunc("/refusals", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, refusals.Load()) })
	mux.HandleFunc("/echo", echo)
	mux.HandleFunc("/pid", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, os.Getpid()) })
	mux.HandleFunc("/args", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(flag.Args()) })
	mux.HandleFunc("/env/{name}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, os.Getenv(r.PathValue("name"))) })
	mux.HandleFunc("/env", func(w http.ResponseWriter, _ *http.Request) {
		env := map[string]string{}
		for _, variable := range os.Environ() {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		_ = json.NewEncoder(w).Encode(env)
	})
	mux.HandleFunc("/say", func(_ http.ResponseWriter, r *http.Request) {
		stream := os.Stdout
		if r.FormValue("stderr") != "" {
			stream = os.Stderr
		}
		fmt.Fprintln(stream, r.FormValue("text"))
	})
	mux.HandleFunc("/exit", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.FormValue("code"))
		w.Header().Set("Content-Length", "0")
		_ = http.NewResponseController(w).Flush()
		os.Exit(code)
	})
	return mux
}

func echo(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}
