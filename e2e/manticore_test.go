package e2e

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/stack/teststack"
)

// manticoreSocket is a client of Manticore's websocket.
type manticoreSocket struct {
	t    *testing.T
	conn *websocket.Conn
}

func openManticore(t *testing.T, at *replica, passcode string) manticoreSocket {
	t.Helper()
	conn, _, err := websocket.Dial(t.Context(), "ws://"+at.Addr+"/api/v2/job/"+passcode, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	return manticoreSocket{t, conn}
}

// next returns the next message, with the type "closed" at the end.
func (s manticoreSocket) next() (kind string, data object) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), teststack.Patience)
	defer cancel()
	var message struct {
		Type string
		Data object
	}
	if err := wsjson.Read(ctx, s.conn, &message); ctx.Err() != nil {
		s.t.Fatal("no message came")
	} else if err != nil {
		return "closed", nil
	}
	return message.Type, message.Data
}

// expect reads a message of a type, passing over positions that are still to change.
func (s manticoreSocket) expect(want string, data ...string) object {
	s.t.Helper()
	for {
		kind, got := s.next()
		if kind == want && strings.Contains(fmt.Sprint(got), strings.Join(data, " ")) {
			return got
		}
		if kind != "position" || want == "closed" {
			s.t.Fatalf("got %s %v, want %s %v", kind, got, want, data)
		}
	}
}

func (u *installation) passcode(body object) string {
	u.t.Helper()
	var answer struct{ Passcode string }
	u.Call("POST", "/api/v2/job", body).Want(200).Into(&answer)
	return answer.Passcode
}

func TestAManticoreClientGoesFromPositionToDeadAcrossReplicas(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: 2, Flags: []string{"--manticore-template", "lab"}})
	u.PushJob("lab", taskJob{}, "lease {\n  idle = \"10s\"\n  warn = \"8s\"\n}")
	u.Call("POST", "/queue/pause", nil).OK()
	u.passcode(object{"id": "ahead"})
	passcode := u.passcode(object{"id": "w1"})
	socket := openManticore(t, u.Replicas[0], passcode)
	socket.expect("position", "position:1 wait:true")
	u.Call("DELETE", "/api/v2/job", object{"id": "ahead"}).Want(200)
	socket.expect("position", "position:0 wait:true")
	u.Call("POST", "/queue/resume", nil).OK()
	socket.expect("position", "position:0 wait:false")
	url := socket.expect("services")["url"].(string)
	if page := fetch(t, url); page != "ok" {
		t.Errorf("%s answers %q", url, page)
	}

	u.Replicas[0].Kill()
	socket = openManticore(t, u.Replicas[1], passcode)
	socket.expect("position", "position:0 wait:false")
	socket.expect("services", url)
	socket.expect("activity", "inactivityTime:2")
	if err := wsjson.Write(t.Context(), socket.conn, object{"type": "ping"}); err != nil {
		t.Fatal(err)
	}
	if warning := socket.expect("activity"); warning["inactivityTime"] != "2" || warning["remainingTime"] != "8" {
		t.Errorf("the second warning is %#v", warning)
	}
	socket.expect("dead", "idle")
	socket.expect("closed")
	openManticore(t, u.Replicas[1], passcode).expect("closed")
	u.AwaitNoJobs()
}

func TestTheManticoreExampleGivesAnHMIThatReachesItsCoreThroughTheGateway(t *testing.T) {
	t.Parallel()
	u := startGuarded(t, usherOptions{Replicas: -1, Flags: []string{"--manticore-template", "manticore"}})
	gateway := u.addGateways(1, 1)[0]
	u.MustCLI("template", "push", "../templates/examples/manticore")
	user := u.As(sharedToken(jwtSecret, jwt.MapClaims{"user_id": 7}))

	var offer struct {
		Core struct{ Versions, Builds []string }
		HMIs []struct {
			Type     string
			Versions []string
		}
	}
	user.Call("GET", "/api/v2/job", nil).Want(200).Into(&offer)
	socket := openManticore(t, u.Replicas[0], user.passcode(object{
		"core": object{"version": offer.Core.Versions[0], "build": offer.Core.Builds[0]},
		"hmi":  object{"type": offer.HMIs[0].Type, "version": offer.HMIs[0].Versions[0]},
	}))
	services := socket.expect("services")

	core, err := dialRoute(t, services["core-tcp"].(string))
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(core, "PING\r\n")
	if answer, _ := bufio.NewReader(core).ReadString('\n'); answer != "+PONG\r\n" {
		t.Errorf("the core's TCP route answers %q", answer)
	}
	broker, isSocket := strings.CutPrefix(services["core-broker"].(string), "ws://")
	hmi, isPage := strings.CutPrefix(services["hmi-user"].(string), "http://")
	if !isSocket || !isPage {
		t.Errorf("the addresses lack Manticore's schemes: %v", services)
	}
	call(t, "POST", string(gateway), "entry=from-the-hmi", "Host", hmi, "Content-Type", "application/x-www-form-urlencoded").Want(303)
	if page := gateway.get(t, broker, "/"); !strings.Contains(page, "from-the-hmi") {
		t.Errorf("the core has not heard from the HMI: %s", page)
	}
	if page := gateway.get(t, hmi, "/"); !strings.Contains(page, broker) {
		t.Errorf("the HMI was not told the core's address %s: %s", broker, page)
	}
	if health := fetch(t, u.URL()+"/health"); health != `{"isHealthy":true,"stuckWaiting":false}` {
		t.Errorf("/health says %s", health)
	}
	user.Call("HEAD", "/api/v2/job", nil).Want(200)
	user.Call("DELETE", "/api/v2/job/", nil).Want(200)
	if reason := socket.expect("dead")["reason"]; reason != "released on request" {
		t.Errorf("the reason is %q", reason)
	}
}
