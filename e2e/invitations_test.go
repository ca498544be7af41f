package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func tryInvitations(t *testing.T, p *page) {
	root := startGuarded(t, usherOptions{})
	root.Push("workshop", keyOnly)
	sh := root.Terminal(map[string]string{"students.csv": p.Take("Name,Email")})
	id := pick(t, sh.Run("exec 2>&1\n"+p.TakeBefore("usher invite roster")), `invite revoke (\S+)`)
	var ana struct{ Token, Subject string }
	open := func(links, name string) {
		call(t, "GET", pick(t, links, name+`.*(http\S+)`), nil, "Accept", "application/json").OK().Into(&ana)
	}
	open(sh.Run("cat links.csv"), "Ana López")
	lab := root.Await(root.As(ana.Token).Submit("workshop", nil).ID, "claimed")
	roster := sh.Run(p.TakeBefore("usher invite revoke"), "ID", id)
	wantMention(t, strings.Join(strings.Fields(roster), " "), "Ana López ana@uni.example "+ana.Subject+" taken "+lab.ID+" claimed Bo Li", "unused")
	sh.Run(p.Take("usher invite revoke"), "ID", id)
	root.Await(lab.ID, "released")

	// A typed name stays text in the roster's CSV, which gives its guest a link of their own.
	invited := sh.Run("exec 2>&1\n" + p.Take("--seats 30"))
	wantMention(t, invited, "0/30", "bio-101")
	open(invited, "")
	typed := ana.Subject
	root.As(ana.Token).Call("PUT", "/invitation/seat", object{"name": "=1+1"}).OK()
	wantMention(t, sh.Run("usher invite roster ID --csv | tee roster.csv", "ID", pick(t, invited, `invite revoke (\S+)`)), "\n'=1+1,,"+typed)
	if open(sh.Run("usher invite workshop --class bio-101 --names - < roster.csv"), `\n=1\+1`); ana.Subject != typed {
		t.Errorf("%s came back from the roster as %s", typed, ana.Subject)
	}
}

// browse returns a visitor who keeps cookies and follows redirects, as a browser does.
func browse(t *testing.T) func(method, address, body string) (status int, text string) {
	jar, _ := cookiejar.New(nil)
	client := &http.Client{Jar: jar, Timeout: teststack.Patience, Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address) // Only browsers know that NAME.localhost is this machine.
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}}
	t.Cleanup(client.CloseIdleConnections)
	return func(method, address, body string) (int, string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Accept", "text/html")
		answer, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		text, _ := io.ReadAll(answer.Body)
		return answer.StatusCode, string(text)
	}
}

func TestAGuestOpensThePrivateRouteOfEachOfTheirSeatsAndNoClassmates(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{Replicas: -1})
	root.addGateways(1, 1)
	pushStages(root, "lab", privateLab, taskJob{Name: "main", Provider: "nomad"})
	type visitor = func(method, address, body string) (int, string)
	// sit has a visitor take a seat of a new invitation, whose link it also returns.
	sit := func(v visitor, class, name string) (id, link string) {
		var made struct{ Roster []struct{ Path string } }
		root.Call("POST", "/invitations", object{"template": "lab", "ttl": "1h", "class": class, "names": []object{{"name": name}}}).OK().Into(&made)
		link = root.URL() + made.Roster[0].Path
		v("GET", link, "")
		_, answer := v("POST", root.URL()+"/job", `{"template": "lab"}`)
		return pick(t, answer, `"id":"(\w+)"`), link
	}
	opens := func(v visitor, id string) {
		t.Helper()
		r := root.Await(id, "claimed")
		if status, text := v("GET", r.Output("url")+"/env/NOMAD_JOB_ID", ""); status != http.StatusOK || strings.TrimSpace(text) != r.NomadJobs[0] {
			t.Errorf("its guest got %d at %s: %.500s", status, r.Output("url"), text)
		}
	}
	isRefused := func(v visitor, id string) {
		t.Helper()
		if status, text := v("GET", root.Get(id).Output("url"), ""); status != http.StatusForbidden {
			t.Errorf("another guest got %d: %.500s", status, text)
		}
	}
	ana, bo, phone := browse(t), browse(t), browse(t)
	bio, link := sit(ana, "bio", "Ana")
	art, _ := sit(ana, "art", "Ana")
	his, _ := sit(bo, "bio", "Bo")
	opens(ana, bio)
	opens(ana, art)
	opens(bo, his)
	isRefused(ana, his)
	isRefused(bo, bio)

	// From another browser, her seat's link leads to a page whose link wakes it.
	root.putToSleep(bio)
	_, page := phone("GET", link, "")
	wantMention(t, page, "It is asleep")
	phone("GET", pick(t, page, `class="button" href="(http[^"]+)"`), "")
	opens(phone, bio)
	isRefused(phone, art)
}
