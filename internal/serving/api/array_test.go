package api

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
)

func (r jobRig) members(query string, headers ...string) (page wire.RequestPage) {
	r.t.Helper()
	r.call("GET", "/job?parent="+query, "", headers...).want(200).into(&page)
	return page
}

func TestEachIsLaidOverTheInputs(t *testing.T) {
	r := newJobRig(t)
	for each, want := range map[string]string{
		`[{"size":2},{"colour":"<b>"},{}]`:                       `blue 2, <b> 9, blue 9`,
		`{"size":{"from":1,"to":6,"step":2},"colour":["a","b"]}`: `a 1, a 3, a 5, b 1, b 3, b 5`,
		`{"size":{"from":-1,"to":0}}`:                            `blue -1, blue 0`,
	} {
		array := r.post(`{"template":"lab","inputs":{"colour":"blue","size":9,"password":"hush"},"each":` + each + `}`)
		var got []string
		var page struct {
			Items []struct {
				Index  int
				Inputs map[string]any
			}
		}
		r.call("GET", "/job?parent="+array.ID, "").want(200).into(&page)
		for i, m := range page.Items {
			if m.Index != i || m.Inputs["password"] == "hush" {
				t.Errorf("member %d is %+v", i, m)
			}
			got = append(got, fmt.Sprint(m.Inputs["colour"], " ", m.Inputs["size"]))
		}
		if strings.Join(got, ", ") != want || array.Members.Total != len(got) || strings.Contains(string(array.Inputs), "hush") {
			t.Errorf("%s gave %v, and the array %+v", each, got, array)
		}
	}
}

func TestABadArrayIsRefusedWholeWithTheCause(t *testing.T) {
	r := newJobRig(t)
	for fields, want := range map[string]string{
		`"each":[{"size":1},{"size":"big"}]`:                       "each[1].size",
		`"each":[{"size":1},{"sise":2}]`:                           "each[1].sise",
		`"each":[{"size":1}],"inputs":{"colour":[]}`:               `input "colour" must be`,
		`"each":[{"size":1},7]`:                                    "each[1]",
		`"each":[]`:                                                "at least one member",
		`"each":{}`:                                                "each input's values",
		`"each":{"size":[]}`:                                       "at least one value",
		`"each":{"size":3}`:                                        "a list of values",
		`"each":{"size":{"from":1,"too":3}}`:                       "a list of values",
		`"each":{"size":{"from":3,"to":1}}`:                        "counts upwards",
		`"each":{"size":{"from":0,"to":100000}}`:                   "at most 100000",
		`"each":{"size":{"from":-9e18,"to":9}}`:                    "whole numbers",
		`"each":{"size":{"from":1,"to":60000},"colour":["a","b"]}`: "at most 100000",
		`"each":{"size":{"from":-9000000000000000000,"to":9000000000000000000}}`: "at most 100000",
		`"each":"size"`:                             "each",
		`"max_running":2`:                           "give each too",
		`"after":["nothing"]`:                       `there is no request "nothing"`,
		`"after":[{"request":"x","on":"done"}]`:     "completed, failed or ended",
		`"after":[{"request":"x","when":"failed"}]`: "after[0]",
	} {
		r.call("POST", "/job", `{"template":"lab",`+fields+`}`).want(422, want)
	}
	var all wire.RequestPage
	if r.call("GET", "/job", "").want(200).into(&all); all.Total != 0 {
		t.Errorf("%d requests were stored", all.Total)
	}
}

func TestOnlyAListOfMembersMayMakeABodyLarge(t *testing.T) {
	r := newJobRig(t)
	list := "[" + strings.Repeat(`{"colour":"`+strings.Repeat("a", 1000)+`"},`, 1100) + "{}]"
	if array := r.post(`{"each":` + list + `,"template":"lab"}`); array.Members.Total != 1101 {
		t.Errorf("the array has %+v", array.Members)
	}
	r.call("POST", "/job", `{"each":`+list+`,"template":"lab","tll":"1h"}`).want(422, "tll")
	r.call("POST", "/job", `{"each":[{}],"template":"lab","inputs":{"colour":`+list+`}}`).want(413, "1 MiB")
}

func TestNobodyListsOrFollowsAnothersRequest(t *testing.T) {
	r := newJobRig(t)
	ann, bob := r.signIn("ann"), r.signIn("bob")
	array := r.post(`{"template":"lab","name":"sweep","each":[{},{}]}`, ann...)
	if page := r.members("sweep", ann...); page.Total != 2 {
		t.Errorf("the array lists %+v", page)
	}
	r.call("GET", "/job?parent="+array.ID, "", bob...).want(404)
	r.call("GET", "/job/"+array.ID+"-0", "", bob...).want(404)
	r.call("POST", "/job", `{"template":"lab","after":["`+array.ID+`"]}`, bob...).want(422, "there is no request")
	r.call("PATCH", "/job/sweep?dry_run=true", `{}`, ann...).want(409, "cannot be changed")
	r.call("GET", "/job?parent=sweep&label=a=b", "", ann...).want(422, "only by state")

	follower := r.post(`{"template":"lab","after":["sweep",{"request":"`+array.ID+`-1","on":"ended"}]}`, ann...)
	if got := fmt.Sprint(follower.After); got != fmt.Sprintf("[{%s completed} {%[1]s-1 ended}]", array.ID) {
		t.Errorf("it comes after %s", got)
	}
	r.call("GET", "/job?parent="+follower.ID, "", ann...).want(422, "not an array")
}
