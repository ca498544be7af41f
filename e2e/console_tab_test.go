package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

var screenshots = flag.String("console.screenshots", "", "a folder for pictures of each page of the console, wide and narrow")

const wideScreen, narrowScreen, screenHeight = 1280, 390, 800

// tab is one person's window, with cookies of its own. It clicks and types as
// they would, and fails the test if the browser logs an error.
type tab struct {
	t             *testing.T
	browser       *browser
	session, base string
}

func (b *browser) open(t *testing.T, base string) *tab {
	t.Helper()
	p := &tab{t: t, browser: b, base: base}
	var made struct{ BrowserContextID, TargetID, SessionID string }
	p.send("Target.createBrowserContext", nil, &made)
	p.send("Target.createTarget", object{"url": "about:blank", "browserContextId": made.BrowserContextID}, &made)
	p.send("Target.attachToTarget", object{"targetId": made.TargetID, "flatten": true}, &made)
	p.session = made.SessionID
	p.send("Runtime.enable", nil, nil)
	p.send("Log.enable", nil, nil)
	p.send("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	p.resize(wideScreen, screenHeight)
	t.Cleanup(func() {
		for _, problem := range b.takeProblems(p.session) {
			t.Errorf("the browser logged %s", problem)
		}
		if err := b.send("", "Target.disposeBrowserContext", object{"browserContextId": made.BrowserContextID}, nil); err != nil {
			t.Error(err)
		}
	})
	return p
}

// signIn opens a page as the holder of a view's token, by way of the sign-in form.
func (b *browser) signIn(t *testing.T, u *installation, path string) *tab {
	t.Helper()
	p := b.open(t, u.URL())
	p.Go(path)
	p.Type("#token", u.token)
	p.Press("Enter")
	p.See("#sign-out", "")
	return p
}

func (p *tab) send(method string, params object, result any) {
	p.t.Helper()
	if err := p.browser.send(p.session, method, params, result); err != nil {
		p.t.Fatalf("%s: %v", method, err)
	}
}

// resize waits for the page to have the size, which reaches it apart from the browser's answer.
func (p *tab) resize(width, height int) {
	p.t.Helper()
	p.send("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
	p.Until(`(width, height) => innerWidth === width && innerHeight === height`, width, height)
}

// evaluate calls a JavaScript function. It gives null while a page is loading or busy.
func (p *tab) evaluate(function string, args ...any) string {
	encoded, _ := json.Marshal(append([]any{}, args...))
	var answer struct {
		Result struct{ Value json.RawMessage }
	}
	err := p.browser.send(p.session, "Runtime.evaluate", object{"returnByValue": true, "expression": fmt.Sprintf(
		`document.readyState === "complete" && !document.querySelector("[aria-busy]") && (%s)(...%s) || null`, function, encoded)}, &answer)
	if err != nil || answer.Result.Value == nil {
		return "null"
	}
	return string(answer.Result.Value)
}

// Until waits for a JavaScript function to give something true, and returns that as JSON.
func (p *tab) Until(function string, args ...any) string {
	p.t.Helper()
	for deadline := time.Now().Add(teststack.Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if value := p.evaluate(function, args...); value != "null" {
			return value
		}
	}
	p.t.Fatalf("waited in vain for %.80s with %q; the page is %s", function, args, p.evaluate(`() => location.href + " " + document.body.innerText`))
	return ""
}

// Go follows an address, which may be a path.
func (p *tab) Go(address string) {
	p.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = p.base + address
	}
	p.send("Page.navigate", object{"url": address}, nil)
}

// See waits for an element that shows the text, or holds it as its value.
func (p *tab) See(selector, text string) {
	p.t.Helper()
	p.Until(`(s, text) => [...document.querySelectorAll(s)].some(e => e.checkVisibility() && (e.value || e.textContent).includes(text))`, selector, text)
}

// Lacks waits until nothing matches.
func (p *tab) Lacks(selector string) {
	p.t.Helper()
	p.Until(`s => !document.querySelector(s)`, selector)
}

// Logged takes from the browser's log the one error that the test has provoked.
func (p *tab) Logged(text string) {
	p.t.Helper()
	var problems []string
	teststack.Eventually(p.t, "the browser logs "+text, func() bool {
		problems = p.browser.takeProblems(p.session)
		return len(problems) > 0
	})
	if len(problems) != 1 || !strings.Contains(problems[0], text) {
		p.t.Errorf("the browser logged %q, want only %q", problems, text)
	}
}

// mouse acts at the middle of an element, once nothing covers that.
func (p *tab) mouse(selector string, actions ...string) (at [2]float64) {
	p.t.Helper()
	_ = json.Unmarshal([]byte(p.Until(`s => {
		const e = document.querySelector(s);
		e?.scrollIntoView({block: "nearest", inline: "nearest"});
		const box = e?.getBoundingClientRect(), at = box && [box.x + box.width / 2, box.y + box.height / 2];
		return at && e.contains(document.elementFromPoint(...at)) && at;
	}`, selector)), &at)
	for _, action := range actions {
		p.send("Input.dispatchMouseEvent", object{"type": action, "x": at[0], "y": at[1], "button": "left", "clickCount": 1}, nil)
	}
	return at
}

// Click returns where it clicked. A live page may move the element, or hold it, between the aim
// and the press. Such a click is kept from the page, and made again.
func (p *tab) Click(selector string) (at [2]float64) {
	p.t.Helper()
	teststack.Eventually(p.t, "a click lands on "+selector, func() bool {
		p.Until(`s => {
			if (!document.querySelector(s)) return false;
			removeEventListener("click", window.judgeClick, true);
			window.judgeClick = event => {
				window.missed = !event.target.closest(s) || Boolean(event.target.closest("[aria-busy]"));
				if (window.missed) event.preventDefault(), event.stopPropagation();
			};
			window.missed = Boolean(document.querySelector("#main")?.dataset.live);
			if (window.missed) addEventListener("click", window.judgeClick, {capture: true, once: true});
			return true;
		}`, selector)
		at = p.mouse(selector, "mousePressed", "mouseReleased")
		return !p.has("missed")
	})
	return at
}

// has reports whether a global variable is set, even on a busy page. A page that is being left has none.
func (p *tab) has(variable string) bool {
	var answer struct{ Result struct{ Value bool } }
	err := p.browser.send(p.session, "Runtime.evaluate", object{"expression": "Boolean(window." + variable + ")"}, &answer)
	return err == nil && answer.Result.Value
}

// Drag checks in mid-air that exactly these targets are marked.
func (p *tab) Drag(from, to string, targets ...string) {
	p.t.Helper()
	p.mouse(from, "mousePressed")
	p.mouse(to, "mouseMoved")
	p.Until(`want => [...document.querySelectorAll(".target")].map(e => "#" + e.id).join() === want`, strings.Join(targets, ","))
	p.mouse(to, "mouseReleased")
}

func (p *tab) Focus(selector string) {
	p.t.Helper()
	p.Until(`s => { const e = document.querySelector(s); e?.focus(); e?.select?.(); return e && e === document.activeElement }`, selector)
}

// Type replaces what a field holds.
func (p *tab) Type(selector, text string) {
	p.t.Helper()
	p.Focus(selector)
	p.send("Input.insertText", object{"text": text}, nil)
}

func (p *tab) Press(key string) {
	p.t.Helper()
	code := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, "ArrowDown": 40, "Delete": 46}[key]
	p.send("Input.dispatchKeyEvent", object{"type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": map[string]string{"Enter": "\r"}[key]}, nil)
	p.send("Input.dispatchKeyEvent", object{"type": "keyUp", "key": key, "windowsVirtualKeyCode": code}, nil)
}

// audit fails the test for each of axe's rules of accessibility that the page breaks.
func (p *tab) audit(name string) {
	p.t.Helper()
	if !p.has("axe") {
		axe, err := os.ReadFile("../node_modules/axe-core/axe.min.js")
		if err != nil {
			p.t.Fatalf("%v; run make test-console", err)
		}
		p.send("Runtime.evaluate", object{"expression": string(axe)}, nil)
	}
	var answer struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	p.send("Runtime.evaluate", object{"awaitPromise": true, "returnByValue": true, "expression": `
		axe.run({resultTypes: ["violations"], preload: false}).then(found => found.violations.flatMap(
			rule => rule.nodes.map(node => rule.id + " at " + node.target + ": " + node.failureSummary)).join("\n"))`}, &answer)
	if answer.Result.Value != "" {
		p.t.Errorf("the page %s is not accessible:\n%v%s", name, answer.Result.Value, answer.ExceptionDetails)
	}
}

// Inspect checks that no markup from a user has become an element, and that the page fits a
// phone and is accessible, in both schemes. With -console.screenshots it also takes pictures.
func (p *tab) Inspect(name string) {
	p.t.Helper()
	// Under the pointer, a button could be held and pale just as its contrast is measured.
	p.PointAt([2]float64{})
	p.Lacks("main img")
	for _, screen := range []struct {
		width        int
		name, scheme string
	}{{narrowScreen, "narrow", "dark"}, {wideScreen, "wide", "light"}} {
		p.send("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": screen.scheme}}}, nil)
		p.resize(screen.width, screenHeight)
		var size [2]int
		_ = json.Unmarshal([]byte(p.Until(`() => [document.documentElement.scrollWidth, document.documentElement.offsetHeight]`)), &size)
		if size[0] > screen.width {
			p.t.Errorf("the page %s is %d pixels wide on a screen of %d", name, size[0], screen.width)
		}
		p.audit(name + "-" + screen.name)
		if *screenshots == "" {
			continue
		}
		p.resize(screen.width, size[1])
		var picture struct{ Data []byte }
		p.send("Page.captureScreenshot", nil, &picture)
		if err := os.WriteFile(filepath.Join(*screenshots, name+"-"+screen.name+".png"), picture.Data, 0o600); err != nil {
			p.t.Fatal(err)
		}
		p.resize(screen.width, screenHeight)
	}
}
