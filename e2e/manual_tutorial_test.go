package e2e

import "testing"

func tryTutorial(t *testing.T, p *page) {
	u := startWithGuestbook(t)
	sh := u.Terminal(nil)
	tab := pick(t, sh.Shows(p.Take("--name demo"), p.Take("claimed")), `url = (\S+)`)
	signGuestbook(t, tab, "my entry")
	sh.Shows(p.Take("usher change demo"), p.Take("ACTION"))
	awaitGuestbook(t, tab, "Hello", "my entry")

	wantMention(t, sh.Run(p.Take("template init")), "hello:1")
	sh.Run(p.Take("--name mine"))
	sh.ComesToShow(p.Take("usher queue"), p.Take("POSITION"))
	wantMention(t, sh.Run(p.Take("usher wait")), "url = http://127.0.0.1:")

	sh.Edit("hello/usher.hcl", "output \"url\" {\n  value = \"http://${stage.web.services.http.address}\"\n}\n", p.Take(`stage "route"`))
	sh.Run(p.Take("hello:2"))
	sh.Shows(p.Take("usher sleep"), p.Take("<h1>"))
	posted := pick(t, sh.Run(p.Take("curl -d")), `"id": ?"(\w+)"`)
	wantMention(t, fetchRoute(t, u.Await(posted, "claimed").Output("url")), "Hello, ")
}
