package auth

import "testing"

func TestWhatEachCallerMayDo(t *testing.T) {
	client := Principal{Subject: "ana", Groups: []string{"dba"}, MaxPriority: 50}
	service := Principal{Subject: "ci", OwnerPrefix: "pr-", Groups: []string{"dba"}}
	author := Principal{Subject: "bo", Roles: []string{Author}, Templates: []string{"web-*"}}
	operator := Principal{Subject: "root", Roles: []string{Operator}, Groups: []string{"dba"}}
	for rule, holds := range map[string]bool{
		"nobody acts for nobody":                !Principal{}.CanActFor(""),
		"a client acts for itself":              client.CanActFor("ana"),
		"but not for a longer name":             !client.CanActFor("anabel"),
		"a service acts under its prefix":       service.CanActFor("pr-42"),
		"and not outside it":                    !service.CanActFor("prod"),
		"an operator acts for anyone":           operator.CanActFor("ana"),
		"a client is no author":                 !client.CanAuthor("web-a"),
		"an author pushes a matching name":      author.CanAuthor("web-a"),
		"and no other":                          !author.CanAuthor("db"),
		"an author is no operator":              !author.Is(Operator),
		"an operator pushes anything":           operator.CanAuthor("db"),
		"a member approves for its group":       client.CanApprove("dba", "bo"),
		"and for no other":                      !client.CanApprove("security", "bo"),
		"nobody approves their own request":     !client.CanApprove("dba", "ana") && !operator.CanApprove("dba", "root"),
		"nor that of an owner they act for":     !service.CanApprove("dba", "pr-42"),
		"without authentication anyone does":    Anonymous().CanApprove("dba", Anonymous().Subject),
		"only an operator has the top priority": client.PriorityCeiling() == 50 && operator.PriorityCeiling() == 100,
	} {
		if !holds {
			t.Errorf("does not hold: %s", rule)
		}
	}
}
