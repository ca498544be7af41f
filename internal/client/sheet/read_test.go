package sheet

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/usherq/usher/templates"
)

var inputs = []*templates.Input{{Name: "city", Type: "string"}, {Name: "rate", Type: "number"}, {Name: "batch_size", Type: "number"}}

func rowsOf(t *testing.T, file string) (string, Sheet) {
	t.Helper()
	sheet, err := Read("sweep.csv", []byte(file), inputs)
	if err != nil {
		t.Errorf("%q: %v", file, err)
	}
	encoded, _ := json.Marshal(sheet.Rows)
	return string(encoded), sheet
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "city,rate\nZürich,0.5\n\"Rome, NY\",2\n"
	const want = `[{"city":"Zürich","rate":"0.5"},{"city":"Rome, NY","rate":"2"}]`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("city\trate\r\nZürich\t0.5\r\nRome, NY\t2\r\n")
	for how, file := range map[string]string{
		"clean":              clean,
		"Excel's CSV UTF-8":  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"Excel's Unicode":    wide,
		"an old Mac":         strings.ReplaceAll(clean, "\n", "\r"),
		"German":             "sep=;\ncity;rate\nZürich;0,5\nRome, NY;2",
		"a title":            "Sweep of May,,\n,,\nCity,Rate,\nZürich,0.5,\n,,\n\"Rome, NY\",2,\n\n",
		"typed":              "city, rate\nZürich, 0.5\n\"Rome, NY\", 2\n",
		"all in quotes":      "\"city\",\"rate\"\n\"Zürich\",\"0.5\"\n\"Rome, NY\",\"2\"\n",
		"two files together": "city,rate\nZürich,0.5\ncity,rate\n\"Rome, NY\",2\n",
		"JSON Lines":         "\uFEFF{\"city\":\"Zürich\",\"rate\":\"0.5\"}\r\n\r\n{\"rate\":\"2\",\"city\":\"Rome, NY\"}",
	} {
		if got, _ := rowsOf(t, file); got != want {
			t.Errorf("%s: got %s", how, got)
		}
	}
}

func TestTextIsKeptAndEachRowKnowsItsLine(t *testing.T) {
	got, sheet := rowsOf(t, "Runs\n\ncity;Batch size\n007;\n\"two\nlines\";1\n\n =1,5;2\n")
	if want := `[{"city":"007"},{"batch_size":"1","city":"two\nlines"},{"batch_size":"2","city":" =1,5"}]`; got != want {
		t.Errorf("got %s", got)
	}
	if !slices.Equal(sheet.Lines, []int{4, 5, 8}) || !slices.Equal(sheet.Titles, []string{"Runs"}) {
		t.Errorf("the lines are %v, and the titles %q", sheet.Lines, sheet.Titles)
	}
}

func TestABadFileIsRefusedAtItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"":                          "sweep.csv: it has no rows",
		"city,rate\n,\n":            "sweep.csv: it has no rows",
		"city,rat\nOslo,1\n":        `sweep.csv:1: the header names the inputs, and the template has no input "rat"; did you mean "rate"?`,
		"Oslo,1\ncity,rate\n":       `sweep.csv:1: the header names the inputs, and the template has no input "Oslo"; its inputs are city,`,
		"city,City\na,b\n":          "sweep.csv:1: there are two columns",
		"city,rate\nOslo,1\nBern\n": `sweep.csv:3: the row ends before the column "rate"`,
		"city,rate,batch_size\nOslo,1,2\nTotal,,2\n": "sweep.csv:3: the last row looks like a total",
		"city,rate\nRome, NY,1\n":                    "sweep.csv:2: column 3 has a value but no name",
		"Title\ncity\n\"open\nOslo\n":                `sweep.csv:3: extraneous or missing "`,
		"city;rate\nOslo;1.234\n":                    `sweep.csv:2: input "rate" could be a fraction or thousands`,
		"city\nOslo\nZ\xfcrich\n":                    "sweep.csv:3: this is not UTF-8",
		"{\"rate\": 1}\n{\"rate\": }\n":              "sweep.csv:2: each line must be one object, and it is not valid JSON: column 10",
		"[{\"rate\": 1}]":                            "sweep.csv: this is one JSON list",
	} {
		if _, err := Read("sweep.csv", []byte(file), inputs); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func TestTextIsNoFormula(t *testing.T) {
	for text, want := range map[string]string{"=1+1": "'=1+1", " @a": "' @a", "-x": "'-x", "\tx": "'\tx", "a=b": "a=b", "": ""} {
		if got := Text(text); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
}
