package queue

import (
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func (s script[Args, Reply]) describe() (name string, args, reply reflect.Type) {
	return s.name, reflect.TypeFor[Args](), reflect.TypeFor[Reply]()
}

var allScripts = []interface {
	describe() (string, reflect.Type, reflect.Type)
}{
	admitScript, annotateScript, changeScript, commitScript, countsScript, decideScript, dependScript, dependenciesScript,
	earlierScript, environmentsScript, finishScript, getScript, giveWayScript, handOverScript, historyScript, jobsScript,
	leaseScript, listScript, observedScript, pingScript, planScript, prolongScript, releaseScript, reorderScript,
	retryScript, roleScript, roundScript, setScript, settingsScript, signalScript, snapshotScript, stockScript,
	submitScript, tasksScript, tickScript, turnAwayScript, workScript,
	readScheduleScript, listSchedulesScript, writeScheduleScript,
	readRolloutScript, listRolloutsScript, rolloutItemsScript, writeRolloutScript,
	briefFrontScript, changesScript, overviewScript, shapesScript, rowsScript, membersScript,
	teamsScript, writeTeamsScript, preemptScript, reportScript, lanesScript, sleepScript, wakeScript, relabelScript,
}

// listTags returns the names that a struct's fields have under a tag.
func listTags(t reflect.Type, tag string) (names []string) {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get(tag), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}

func findAll(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEachScriptKeepsTheContractInItsHeader(t *testing.T) {
	if files, _ := fs.Glob(lua, "lua/*.lua"); len(files) != len(allScripts) {
		t.Errorf("there are %d scripts, and this test knows of %d", len(files), len(allScripts))
	}
	for _, s := range allScripts {
		name, args, reply := s.describe()
		header, body, _ := strings.Cut(readLua(name), "\n\n")
		stated := func(label string) []string {
			lines := findAll(`(?m)^-- `+label+`: (.*)$`, strings.ReplaceAll(header, "\n--   ", " "))
			if len(lines) != 1 {
				t.Fatalf("the header of %s.lua needs one line of %s", name, label)
			}
			return findAll(`(\w+)`, lines[0])
		}
		wantAll := func(names, among []string, fault string) {
			for _, n := range names {
				if !slices.Contains(among, n) {
					t.Errorf("%s.lua: %s %s", name, n, fault)
				}
			}
		}
		sent := listTags(args, "json")
		wantAll(sent, stated("Arguments"), "is an argument that its header lacks")
		wantAll(findAll(`\barg\.(\w+)`, body), append(sent, "now", "created", "arrival", "awaits"), "is an argument that Go never sends")
		wantAll(listTags(reply, "reply"), stated("Reply"), "is a part of the reply that its header lacks")

		helpers := strings.NewReplacer("refuse_no_request(", "refuse('not_found'", "refuse_not_admitter(", "refuse('lease_lost'",
			"refuse_lease_lost(", "refuse('lease_lost'", "refuse_move(", "refuse('invalid'")
		codes := findAll(`refuse\('(\w+)'`, helpers.Replace(body))
		wantAll(codes, stated("Refusals"), "is a refusal that its header lacks")
		for _, code := range codes {
			if refusals[code] == nil {
				t.Errorf("%s.lua: %s is a refusal that Go has no error for", name, code)
			}
		}
	}
}

func TestReplyOfAnotherShapeIsAnErrorThatNamesThePart(t *testing.T) {
	type reply struct {
		Fired bool           `reply:"fired"`
		At    time.Time      `reply:"at"`
		Names []string       `reply:"names"`
		Live  map[string]int `reply:"live"`
		Next  *Request       `reply:"next"`
	}
	sound := []any{"fired", int64(1), "at", "5", "names", []any{"a"}, "live", []any{"a", int64(2)}, "next", nil}
	var got reply
	want := reply{Fired: true, At: time.UnixMilli(5).UTC(), Names: []string{"a"}, Live: map[string]int{"a": 2}}
	if err := decodeReply(sound, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for _, c := range []struct {
		at    int
		part  any
		error string
	}{
		{0, "other", `"fired" is missing`},
		{0, int64(1), "want a name"},
		{1, "1", "fired: got string, want 0 or 1"},
		{3, "soon", "at: "},
		{3, nil, "want a number"},
		{5, "a", "names: got string, want a list"},
		{5, []any{int64(1)}, "names: item 1: got int64, want text"},
		{7, []any{"a"}, "want names and values in turn"},
		{7, []any{"a", []any{}}, "live: a: "},
		{9, []any{"epoch", "first"}, `next: the stored field "epoch"`},
		{9, []any{"owner", int64(1)}, `next: the stored field "owner"`},
		{9, []any{"labels", "{"}, `next: the stored field "labels"`},
	} {
		broken := slices.Replace(slices.Clone(sound), c.at, c.at+1, c.part)
		if err := decodeReply(broken, new(reply)); err == nil || !strings.Contains(err.Error(), c.error) {
			t.Errorf("%v gave the error %v, want %s", broken, err, c.error)
		}
	}
}

func TestStoredFieldOfAnotherTypeIsAnErrorAndNotZero(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{}).ID
	f.ok(f.redis.HSet(f.ctx, f.prefix+"r:"+id, "ttl", "an hour").Err())
	if _, err := f.Get(f.ctx, id); err == nil || !strings.Contains(err.Error(), `"ttl"`) {
		t.Errorf("got the error %v", err)
	}
}
