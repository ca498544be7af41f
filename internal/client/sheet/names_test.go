package sheet

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func namesIn(t *testing.T, file string) string {
	t.Helper()
	students, _, err := ReadNames("class.csv", []byte(file))
	if err != nil {
		t.Errorf("%q: %v", file, err)
	}
	return fmt.Sprintf("%q", students)
}

func TestAClassListReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "name,email\nZoë Ng,zoe@uni.test\nBo Li,bo@uni.test\n"
	const want = `[{"Zoë Ng" "zoe@uni.test" ""} {"Bo Li" "bo@uni.test" ""}]`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(clean))
	for how, file := range map[string]string{
		"clean":              clean,
		"Excel's CSV UTF-8":  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"Excel's Unicode":    wide,
		"an old Mac":         strings.ReplaceAll(clean, "\n", "\r"),
		"German":             "sep=;\nNr;Name;Vorname;E-Mail;Note\n1;Ng;Zoë;zoe@uni.test;1,3\n2;Li;Bo;bo@uni.test;2,0",
		"a gradebook":        "Students,,,\nCourse:,Biology,,\n,,,\nFirst name,Last name,ID number,Email address\nZoë,Ng,7,zoe@uni.test\n,,,\nBo,Li,8,bo@uni.test\n",
		"from a chat":        "```csv\n" + clean + "```\n",
		"pasted cells":       "Zoë\tNg\tzoe@uni.test\n Bo\u00a0\tLi\tbo@uni.test\n",
		"from a mail":        "Zoe\u0308  Ng <zoe@uni.test>\nBo Li <bo@uni.test>\n",
		"two files together": "name,email\nZoë Ng,zoe@uni.test\n\uFEFFname,email\nBo Li,bo@uni.test\n",
	} {
		if got := namesIn(t, file); got != want {
			t.Errorf("%s: got %s", how, got)
		}
	}
}

func TestAListOfNamesAloneLosesNobody(t *testing.T) {
	for file, want := range map[string]string{
		"Ana\n\nRobert \"Bob\" Ng\n李雷":          `[{"Ana" "" ""} {"Robert \"Bob\" Ng" "" ""} {"李雷" "" ""}]`,
		"Students\nName\nLi, Bo\n\"Ng, Zoë\"\n": `[{"Li Bo" "" ""} {"Ng, Zoë" "" ""}]`,
		"Student 1\nStudent 2\n":                `[{"Student 1" "" ""} {"Student 2" "" ""}]`,
		"id,name\n1,Ana\n2,Bo\n":                `[{"Ana" "" ""} {"Bo" "" ""}]`,
		"name,email\nAna,n/a\nBo\n":             `[{"Ana" "" ""} {"Bo" "" ""}]`,
		"name,owner\n'=1+1,guest-a-b\n't Hart,": `[{"=1+1" "" "guest-a-b"} {"'t Hart" "" ""}]`,
	} {
		if got := namesIn(t, file); got != want {
			t.Errorf("%q: got %s", file, got)
		}
	}
}

func TestABadClassListIsRefusedAtItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"name\n\n":                           "class.csv: it has no names",
		"Ana Li\nBo\nana  LI\n":              `class.csv:3: "ana LI" is on the list twice`,
		"name,student id\nAna,007\nBo,7.0\n": `class.csv:3: "7.0" is on the list twice`,
		"1,Ana\n2,Bo\n":                      "class.csv:1: it is not clear which cells",
		"name,group\nLi, Bo,a\n":             "class.csv:2: the row has more cells",
		"name,group\nAna,a\n,b\n":            "class.csv:3: the name is empty",
		"name,points\nAna,1\nTotal,1\n":      "class.csv:3: the last row looks like a total",
		"Ana\n\"Bo\nCy\n":                    `class.csv:2: extraneous or missing "`,
		"A \"B\" C\n\"Bo\nCy\n":              `class.csv:2: a " is not closed`,
		"Ana\nZo\xeb\n":                      "class.csv:2: this is not UTF-8",
		"Ana\x1b[2J\n":                       `class.csv:1: "Ana\x1b[2J" has a control character`,
		"name,owner\nAna,root\n":             `class.csv:2: "root" is not the owner of a guest`,
	} {
		if _, _, err := ReadNames("class.csv", []byte(file)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}
