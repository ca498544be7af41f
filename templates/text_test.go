package templates

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func inUTF16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return encoded
	}
}

func withCR(text string) string { return strings.ReplaceAll(text, "\n", "\r") }
func asItIs(text string) string { return text }

func TestHowAFileWasSavedMakesNoDifference(t *testing.T) {
	const usher = "template \"shop\" { description = \"café\" }\nstage \"job\" \"app\" { file = \"my jobs/café.nomad\" }\n"
	app := job("a = <<E\none\ntwo\nE\nb = file(\"b.txt\")")
	result := func(save func(string) string, jobName string) []string {
		template := mustLoad(t, read(t, written(t, mainFile, save(usher), jobName, save(app), "my jobs/b.txt", save("x\nü"))))
		return []string{template.Name, template.Description, jobText(t, template)}
	}
	want := result(asItIs, "my jobs/café.nomad")
	for _, save := range []func(string) string{
		func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		func(text string) string { return "\ufeff" + text },
		func(text string) string { return strings.TrimSuffix(text, "\n") },
		withCR, inUTF16(unicode.LittleEndian, unicode.UseBOM), inUTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		equal(t, result(save, "my jobs/café.nomad"), want)
	}
	equal(t, result(asItIs, "my jobs/cafe\u0301.nomad"), want)
}

func TestAFileThatIsNotTextIsRefusedWithTheFix(t *testing.T) {
	const usher = "stage \"job\" \"app\" { file = \"app.nomad\" }\n"
	app := job(`b = file("b.txt")`)
	for _, save := range []func(string) string{
		inUTF16(unicode.LittleEndian, unicode.IgnoreBOM), inUTF16(unicode.BigEndian, unicode.IgnoreBOM),
		func(text string) string { return inUTF16(unicode.LittleEndian, unicode.UseBOM)(text) + "x" },
		func(text string) string { return text + "# caf\xe9\n" },
	} {
		const fix = "save the file as UTF-8"
		refused(t, named("shop", save(usher), "app.nomad", app, "b.txt", "text"), mainFile, fix)
		refused(t, named("shop", usher, "app.nomad", save(app), "b.txt", "text"), "app.nomad", fix)
		refused(t, named("shop", usher, "app.nomad", app, "b.txt", save("text")), "b.txt", fix)
		refused(t, loose("app.nomad", save(app)), "app.nomad", fix)
		refused(t, loose("app.nomad", save(app), "b.txt", "text"), "app.nomad", fix)
	}
}

// storeAsReleased stores a revision as the first release did: the bytes as they came.
func storeAsReleased(t *testing.T, s *Store, source Source) {
	t.Helper()
	files := []byte(encodeJSON(source.Files))
	_, _, err := s.write(t.Context(), pushScript, source.Name, Entry{Action: ActionPush}, source.Name, "", digest(files), files, source.Name)
	equal(t, err, nil)
}

func TestARevisionThatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	s := newStore(t)
	const usher = "template \"shop\" { description = \"café\" }\nstage \"job\" \"app\" { file = \"app.nomad\" }\n"
	const font = "\x00\x01\x00\x00" // It begins as UTF-16 would, and is not text.
	app := job("a = <<E\none\ntwo\nE\nb = file(\"b.txt\")\nc = filebase64(\"font.ttf\")")
	folderOf := func(name string, save func(string) string) Source {
		return named(name, save(usher), "app.nomad", save(app), "b.txt", save("x\nü"), "font.ttf", font)
	}
	want := jobText(t, mustLoad(t, folderOf("shop", asItIs)))

	for name, save := range map[string]func(string) string{
		"little": inUTF16(unicode.LittleEndian, unicode.IgnoreBOM), "big": inUTF16(unicode.BigEndian, unicode.IgnoreBOM), "cr": withCR,
	} {
		folder, lone := folderOf(name, save), folderOf(name+"-lone", save)
		delete(lone.Files, mainFile)
		storeAsReleased(t, s, folder)
		storeAsReleased(t, s, lone)
		push(t, s, named(name+"-importer", `template "importer" { import = ["`+name+`"] }`))
		_, err := s.Rollback(t.Context(), name+":1", PushOptions{})
		equal(t, err, nil)

		for _, ref := range []string{name + ":1", name + ":2", name + "-lone", name + "-importer"} {
			equal(t, jobText(t, resolve(t, s, ref)), want)
		}
		equal(t, resolve(t, s, name).Description, "café")
		pulled, _, err := s.Pull(t.Context(), name+":1")
		equal(t, err, nil)
		equal(t, pulled, folder)
		equal(t, Diff("stored", pulled, "saved again", folderOf(name, asItIs)), "")
	}
}
