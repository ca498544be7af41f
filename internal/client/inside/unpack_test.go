package inside

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func archiveOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, header := range headers {
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, header.Size))
	}
	_ = w.Close()
	return &buffer
}

func file(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: 3, Mode: 0o4755}
}
func folder(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777}
}
func link(kind byte, name, to string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: to}
}

func TestNothingThatATaskSendsIsWrittenOutsideTheCopy(t *testing.T) {
	home, top := t.TempDir(), folder("./")
	precious := filepath.Join(home, "precious")
	if err := os.WriteFile(precious, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat(home)
	for name, c := range map[string]struct {
		entries []tar.Header
		refused bool
	}{
		"a parent":            {[]tar.Header{top, file("../precious")}, true},
		"an absolute name":    {[]tar.Header{top, file(precious)}, true},
		"through a link":      {[]tar.Header{top, link(tar.TypeSymlink, "up", ".."), file("up/precious")}, true},
		"through a full link": {[]tar.Header{top, link(tar.TypeSymlink, "up", home), file("up/new")}, true},
		"through two links":   {[]tar.Header{top, link(tar.TypeSymlink, "a", "."), link(tar.TypeSymlink, "a/b", ".."), file("b/new")}, true},
		"a link as a folder":  {[]tar.Header{top, link(tar.TypeSymlink, "up", ".."), folder("up")}, true},
		"a hard link":         {[]tar.Header{top, link(tar.TypeLink, "x", "../precious"), file("x")}, true},
		"a link as the copy":  {[]tar.Header{link(tar.TypeSymlink, "out", home)}, true},
		"nothing":             {nil, true},
		"a file over a link":  {[]tar.Header{top, link(tar.TypeSymlink, "x", precious), file("x")}, false},
		"another file's name": {[]tar.Header{file("precious")}, false},
		"more than one file":  {[]tar.Header{file("out"), file("precious")}, false},
	} {
		err := unpack(archiveOf(t, c.entries...), home, "out")
		if err != nil != c.refused {
			t.Errorf("%s: got the error %v", name, err)
		}
		_ = os.RemoveAll(filepath.Join(home, "out"))
		text, _ := os.ReadFile(precious)
		left, _ := os.ReadDir(home)
		if now, _ := os.Stat(home); string(text) != "mine" || len(left) != 1 || now.Mode() != before.Mode() {
			t.Fatalf("%s: the file has %q, and the folder %v with the mode %s", name, text, left, now.Mode())
		}
	}
}

func TestALinkFromAnEarlierCopyIsNotFollowed(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	if err := unpack(archiveOf(t, folder("./"), link(tar.TypeSymlink, "out", elsewhere)), home, "."); err != nil {
		t.Fatal(err)
	}
	err := unpack(archiveOf(t, folder("./"), file("new")), home, "out")
	if left, _ := os.ReadDir(elsewhere); err == nil || len(left) > 0 {
		t.Errorf("got the error %v, and %v elsewhere", err, left)
	}
}

func TestAFileIsReplacedOnlyByAWholeOneWithoutSetuid(t *testing.T) {
	target := filepath.Join(t.TempDir(), "tool")
	if err := unpack(archiveOf(t, file("x")), target, "x"); err != nil {
		t.Fatal(err)
	}
	cut := archiveOf(t, file("x"))
	cut.Truncate(513)
	if err := unpack(cut, target, "x"); err == nil {
		t.Error("a part of a file was taken for the whole")
	}
	if info, err := os.Stat(target); err != nil || info.Size() != 3 || info.Mode() != 0o755 {
		t.Errorf("got %v, %v", info, err)
	}
}
