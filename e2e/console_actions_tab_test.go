package e2e

import (
	"encoding/json"
	"fmt"

	"github.com/usherq/usher/internal/stack/teststack"
)

// Meanwhile is Until for a page that may be busy.
func (p *tab) Meanwhile(function string, args ...any) (value json.RawMessage) {
	p.t.Helper()
	encoded, _ := json.Marshal(append([]any{}, args...))
	teststack.Eventually(p.t, fmt.Sprintf("the page has %s with %q", function, args), func() bool {
		var answer struct {
			Result struct{ Value json.RawMessage }
		}
		p.send("Runtime.evaluate", object{"returnByValue": true, "awaitPromise": true,
			"expression": fmt.Sprintf(`(%s)(...%s) || null`, function, encoded)}, &answer)
		value = answer.Result.Value
		return value != nil && string(value) != "null"
	})
	return value
}

// Stall keeps the calls whose addresses match from leaving the browser, until they are let go.
func (p *tab) Stall(pattern string) (letGo func()) {
	p.send("Fetch.enable", object{"patterns": []object{{"urlPattern": pattern}}}, nil)
	return func() { p.send("Fetch.disable", nil, nil) }
}

// StopAnimations keeps whatever lasts as long as an animation from ending, until it is let go.
func (p *tab) StopAnimations() (letGo func()) {
	p.send("Animation.setPlaybackRate", object{"playbackRate": 0}, nil)
	return func() { p.send("Animation.setPlaybackRate", object{"playbackRate": 1}, nil) }
}

// PointAt moves the pointer.
func (p *tab) PointAt(at [2]float64) {
	p.send("Input.dispatchMouseEvent", object{"type": "mouseMoved", "x": at[0], "y": at[1]}, nil)
}

// ClickAt clicks whatever is at a point. The second click of a double click has the count 2.
func (p *tab) ClickAt(at [2]float64, count int) {
	for _, action := range []string{"mousePressed", "mouseReleased"} {
		p.send("Input.dispatchMouseEvent", object{"type": action, "x": at[0], "y": at[1], "button": "left", "clickCount": count}, nil)
	}
}

// PickOption chooses the option with a label.
func (p *tab) PickOption(selector, label string) {
	p.t.Helper()
	p.Until(`(s, label) => {
		const list = document.querySelector(s), option = [...list?.options ?? []].find(o => o.text === label);
		return option && (option.selected = true) && list.dispatchEvent(new Event("input", {bubbles: true}));
	}`, selector, label)
}

// WasTold waits for the last toast to have the text, even if it has already gone.
func (p *tab) WasTold(text string) {
	p.t.Helper()
	p.Until(`text => document.querySelector("#toast").textContent.includes(text)`, text)
}

// Paste replaces what a field holds, as the clipboard would.
func (p *tab) Paste(selector, text string) {
	p.t.Helper()
	p.Focus(selector)
	p.Until(`text => {
		const clipboardData = new DataTransfer();
		clipboardData.setData("text/plain", text);
		const paste = new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true});
		return !document.activeElement.dispatchEvent(paste) || document.execCommand("insertText", false, text);
	}`, text)
}

// Holds waits for a field to have exactly this value.
func (p *tab) Holds(selector, value string) {
	p.t.Helper()
	p.Until(`(s, value) => document.querySelector(s)?.value === value`, selector, value)
}
