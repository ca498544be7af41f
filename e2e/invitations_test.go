package e2e

import (
	"strings"
	"testing"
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
