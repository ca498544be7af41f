package main

import (
	"strings"
	"testing"
	"time"
)

// usher runs the command line in this process.
func usher(t *testing.T, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errOut strings.Builder
	status = run(t.Context(), args, strings.NewReader(""), &out, &errOut)
	return out.String(), errOut.String(), status
}

func TestAVariableSetsAFlagThatWasNotGiven(t *testing.T) {
	t.Setenv("USHER_JSON", "true")
	if out, _, _ := usher(t, "version"); !strings.HasPrefix(out, "{") {
		t.Errorf("USHER_JSON was ignored: %s", out)
	}
	if out, _, _ := usher(t, "version", "--json=false"); !strings.HasPrefix(out, "usher ") {
		t.Errorf("the flag did not win: %s", out)
	}
	t.Setenv("USHER_JSON", "perhaps")
	if _, message, status := usher(t, "version"); status != exitUsage || !strings.Contains(message, "USHER_JSON") {
		t.Errorf("status %d, message %q", status, message)
	}
}

func TestMisuseGivesTheUsageAndStatus2(t *testing.T) {
	for args, want := range map[string]string{
		"verson":                     `did you mean "version"?`,
		"version extra":              "Usage: usher version",
		"version --nope":             "unknown flag: --nope",
		"submit lab --wait --detach": "Usage: usher submit",
		"token list":                 "no list of tokens",
	} {
		if _, message, status := usher(t, strings.Fields(args)...); status != exitUsage || !strings.Contains(message, want) {
			t.Errorf("usher %s: status %d, message %q", args, status, message)
		}
	}
}

func TestUsersTextCannotControlTheTerminal(t *testing.T) {
	var out strings.Builder
	table := newTable(&out, "OWNER", "NAME", "STATE")
	table.row("é\x1b[2J\u009b\tx\ny\u202e\xff", "", "ok")
	table.flush()
	_, row, _ := strings.Cut(out.String(), "\n")
	if want := `é\x1b[2J\u009b\tx\ny\u202e` + "\uFFFD  -     ok\n"; row != want {
		t.Errorf("got %q, want %q", row, want)
	}
}

func TestDurationsAreBrief(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0.0s", 1250 * time.Millisecond: "1.2s", 42 * time.Second: "42s",
		61 * time.Second: "1m01s", 90 * time.Minute: "1h30m", 72 * time.Hour: "3d",
	} {
		if got := brief(d); got != want {
			t.Errorf("brief(%s) = %s, want %s", d, got, want)
		}
	}
}

func TestAFlagWinsOverItsRivalsVariable(t *testing.T) {
	t.Setenv("USHER_JWT_SECRET", strings.Repeat("s", 32))
	if _, message, status := usher(t, "token", "ana", "--redis", "no URL"); status != 1 || !strings.Contains(message, "redis URL") {
		t.Errorf("the token was signed with the secret: status %d, message %q", status, message)
	}
	t.Setenv("USHER_REDIS", "no URL")
	if _, message, status := usher(t, "token", "ana", "--expires", "7d"); status != 0 {
		t.Errorf("with both variables set: status %d, message %q", status, message)
	}
}

func TestAnInstallationsNameIsCheckedBeforeRedisIsTouched(t *testing.T) {
	for _, command := range []string{"token ana", "doctor", "backup file"} {
		args := append(strings.Fields(command), "--redis", "no URL", "--installation", "Prod")
		if _, message, status := usher(t, args...); status != 1 || !strings.Contains(message, "Prod") {
			t.Errorf("usher %s: status %d, message %q", command, status, message)
		}
	}
}
