// Task is the program that tests run in Nomad. It serves HTTP on loopback and
// misbehaves as its flags and routes tell it to.
//
//	/, /health     200, or 503 while sick
//	/sick, /well   switch between the two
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
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coder/websocket"
)

var (
	port      = flag.String("port", os.Getenv("NOMAD_PORT_http"), "port to serve on; with none it only runs")
	say       = flag.String("say", "", "line to write to standard output at the start")
	complain  = flag.String("complain", "", "line to write to standard error at the start")
	record    = flag.String("record", "", "file to append the allocation ID to at each start")
	boot      = flag.Duration("boot", 0, "time to wait before serving or exiting")
	gate      = flag.String("gate", "", "file to wait for before serving or exiting")
	exit      = flag.Int("exit", -1, "exit with this code instead of serving")
	slowStop  = flag.Duration("slow-stop", 0, "time to linger after being told to stop")
	stopGate  = flag.String("stop-gate", "", "file to wait for after being told to stop")
	startSick = flag.Bool("sick", false, "start sick")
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
	if *record != "" {
		file, err := os.OpenFile(*record, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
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
		os.Exit(*exit)
	}
	if *port != "" {
		log.Fatal(http.ListenAndServe("127.0.0.1:"+*port, routes()))
	}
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
	var sick atomic.Bool
	sick.Store(*startSick)
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			http.Error(w, "sick", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "ok")
	})
	mux.HandleFunc("/sick", func(http.ResponseWriter, *http.Request) { sick.Store(true) })
	mux.HandleFunc("/well", func(http.ResponseWriter, *http.Request) { sick.Store(false) })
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
