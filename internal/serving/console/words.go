package console

import (
	"encoding/json"
	"net/http"
	"regexp"
	"sync"

	"github.com/usherq/usher/internal/serving/api"
)

// pageHeader marks a call to the API that one of the console's pages makes.
const pageHeader = "Usher-Page"

type rewording struct {
	pattern *regexp.Regexp
	words   string
}

// rewordings turn what the API says to programs and to the command line into what
// someone at a page can act on. The first that matches applies.
var rewordings = sync.OnceValue(func() (all []rewording) {
	for _, rule := range [][2]string{
		{`^the token is refused: its invitation (.*)`, "your invitation $1; ask whoever invited you for a new link"},
		{`^(the token is refused|this call needs a token): .*`, "your session has ended; sign in again"},
		{`^this needs the role (\w+), which the token of (".*") does not have$`, "this needs the role $1, which $2 does not have; ask an operator"},
		{`^the token of (".*") is for the templates `, "$1 may work only on the templates "},
		{`^the token has \d+ bytes, and a cookie holds .*`, "this token is too long for a browser to keep; ask an operator for a shorter one"},
		{`^priority: your token allows`, "priority: you may ask for"},
		{`^owner: your token does not let you`, "owner: you may not"},
		{`^the Idempotency-Key was used for request (\S+), .*`, "this form has already made request $1, with other values; send it again if you want a second one"},
		{`, which is all that --caller-calls allows; .*`, ", which is the most; close some tabs, or stop some commands"},
		{`, or use --force .*`, ""},
		{`, or send the name to PUT .*`, ""},
		{`, here or with usher approvals \S+$`, ""},
		{`, and usher approvals \S+ shows its tasks$`, ""},
		{` \(see usher graph\)`, ""},
		{`; pull it, merge your edit and push again$`, "; look at what has changed, and try again"},
		{`; see "usher template log \S+" for another revision$`, "; the template's page has the others"},
		{`; an author brings it back with "usher template restore \S+"$`, "; an author can restore it on its page"},
		{`; (see usher [a-z ]+|"?usher [a-z ]+"? (lists|shows|says) [a-z ID]+)($|\. )`, "$3"},
		{` (that|which) --[a-z-]+ allows`, " $1 this server allows"},
	} {
		all = append(all, rewording{regexp.MustCompile(rule[0]), rule[1]})
	}
	return all
})

func inPageWords(message string) string {
	for _, rule := range rewordings() {
		if rule.pattern.MatchString(message) {
			return rule.pattern.ReplaceAllString(message, rule.words)
		}
	}
	return message
}

// refusal returns the problem in an answer of the API, in a page's words.
func (a *answer) refusal() *api.Problem {
	refused := problem(a.status, "the API gave no reason")
	_ = json.Unmarshal(a.Bytes(), refused) // the status says enough
	refused.Detail = inPageWords(refused.Detail)
	return refused
}

// serveAPI passes a call on to the API, and words its refusal for the page that made it, if one did.
func (c *console) serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(pageHeader) == "" {
		c.api.ServeHTTP(w, r)
		return
	}
	refused := &refusalCatcher{ResponseWriter: w}
	c.api.ServeHTTP(refused, r)
	if refused.caught == nil {
		return
	}
	p := refused.caught.refusal()
	if p.Status == http.StatusUnauthorized && r.Method == http.MethodPost && r.URL.Path == "/session" {
		p.Detail = "this token is not accepted; check that all of it was copied, or ask an operator for a new one, since it may have expired"
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the visitor has left
}

// refusalCatcher holds a refusal back, and lets any other answer through.
type refusalCatcher struct {
	http.ResponseWriter
	caught *answer
}

func (c *refusalCatcher) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *refusalCatcher) Flush() {
	if c.caught == nil {
		_ = http.NewResponseController(c.ResponseWriter).Flush() // the next write fails too
	}
}

func (c *refusalCatcher) WriteHeader(status int) {
	if status < http.StatusBadRequest {
		c.ResponseWriter.WriteHeader(status)
		return
	}
	c.caught = &answer{status: status}
}

func (c *refusalCatcher) Write(data []byte) (int, error) {
	if c.caught != nil {
		return c.caught.Write(data)
	}
	return c.ResponseWriter.Write(data)
}
