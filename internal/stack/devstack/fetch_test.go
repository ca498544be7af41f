package devstack_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
)

// standInMamba makes programs that only say their versions, in the prefix that it is given.
const standInMamba = `#!/bin/sh
mkdir -p "$5/bin" && cd "$5/bin"
for last; do case $last in nomad=*) printf '#!/bin/sh\necho v%s' "${last#*=}" >nomad ;; esac; done
printf '#!/bin/sh\necho v1.7.3' >consul
printf '#!/bin/sh\n' >redis-server
chmod +x nomad consul redis-server
`

// bareMachine leaves the test no server and no way to download one, and returns its PATH and home.
func bareMachine(t *testing.T) (path, home string) {
	path, home = t.TempDir(), t.TempDir()
	for _, program := range strings.Fields("grep mkdir rm ln chmod uname") {
		found, err := exec.LookPath(program)
		if err == nil {
			err = os.Symlink(found, filepath.Join(path, program))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(home)
	for name, value := range map[string]string{"PATH": path, "HOME": home, "XDG_CACHE_HOME": "", "USHER_TOOLS": ""} {
		t.Setenv(name, value)
	}
	return path, home
}

func TestMissingServersAreFetchedIntoTheCacheOnce(t *testing.T) {
	path, home := bareMachine(t)
	if err := os.WriteFile(filepath.Join(path, "micromamba"), []byte(standInMamba), 0o700); err != nil {
		t.Fatal(err)
	}
	var said strings.Builder
	for range 2 {
		t.Setenv("USHER_TOOLS", "")
		if err := devstack.FetchMissing(t.Context(), devstack.Options{}, &said); err != nil {
			t.Fatalf("%v\n%s", err, &said)
		}
		if nomad, err := devstack.Find("nomad"); !strings.HasPrefix(nomad, home) {
			t.Errorf("found %q (error %v), want a Nomad below %s", nomad, err, home)
		}
	}
	if strings.Count(said.String(), "Installing") != 1 {
		t.Errorf("want one installation in two starts, got:\n%s", &said)
	}
}

func TestServersThatCannotBeFetchedAreNamed(t *testing.T) {
	bareMachine(t)
	var said strings.Builder
	err := devstack.FetchMissing(t.Context(), devstack.Options{}, &said)
	if err == nil || !strings.Contains(err.Error(), "USHER_TOOLS") || !strings.Contains(said.String(), "Nomad 1.6.3") {
		t.Errorf("got %v after:\n%s", err, &said)
	}
}

func TestNothingIsFetchedForWhoeverSetsUsherTools(t *testing.T) {
	_, home := bareMachine(t)
	t.Setenv("USHER_TOOLS", t.TempDir())
	var said strings.Builder
	err := devstack.FetchMissing(t.Context(), devstack.Options{}, &said)
	if files, _ := os.ReadDir(home); err != nil || said.Len() > 0 || len(files) > 0 {
		t.Errorf("got %v, the files %v and:\n%s", err, files, &said)
	}
}

func TestTheNewerNomadIsFetchedOnlyWhenAskedFor(t *testing.T) {
	path, home := bareMachine(t)
	if err := os.WriteFile(filepath.Join(path, "micromamba"), []byte(standInMamba), 0o700); err != nil {
		t.Fatal(err)
	}
	var said strings.Builder
	for _, newer := range []bool{false, true, true} {
		t.Setenv("USHER_TOOLS", "")
		if err := devstack.FetchMissing(t.Context(), devstack.Options{NewNomad: newer, NoConsul: newer}, &said); err != nil {
			t.Fatalf("%v\n%s", err, &said)
		}
		if _, err := os.Stat(filepath.Join(os.Getenv("USHER_TOOLS"), "nomad-new", "bin", "nomad")); (err == nil) != newer {
			t.Errorf("asked for: %t, but below %s: %v", newer, home, err)
		}
	}
	if strings.Count(said.String(), "Installing") != 2 {
		t.Errorf("want two installations in three starts, got:\n%s", &said)
	}
}
