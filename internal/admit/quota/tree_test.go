package quota

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/wire"
)

func treeOf(t *testing.T, text string) (*Tree, error) {
	var teams map[string]wire.Team
	if err := json.Unmarshal([]byte(text), &teams); err != nil {
		t.Fatal(err)
	}
	return NewTree(teams)
}

func standOn(t *testing.T, text string, room Charge) *Standing {
	tree, err := treeOf(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return tree.Stand(Cluster{Room: room, CoreMHz: 1000}, nil, History{}, nil)
}

func TestTeamsThatCouldNeverBeHonouredAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"a": {"parent": "a"}}`:                       "loop: a is under a",
		`{"a": {"parent": "b"}, "b": {"parent": "a"}}`: "loop: a is under b is under a",
		`{"a": {"parent": "lab"}}`:                     `under "lab", and there is no such team`,
		`{"lab": {"guaranteed": {"memory_mb": 100}}, "a": {"parent": "lab", "guaranteed": {"memory_mb": 60}}, "b": {"parent": "lab", "guaranteed": {"memory_mb": 60}}}`: "120 MB of memory, and it is guaranteed only 100",
		`{"lab": {"guaranteed": {"cpu_mhz": 1}}, "mid": {"parent": "lab"}, "a": {"parent": "mid", "node_pool": "gpu", "guaranteed": {"cpu_mhz": 2}}}`:                   "2 MHz of CPU, and it is guaranteed only 1",
		`{"a": {"guaranteed": {"devices": {"gpu": 3}}, "limit": {"devices": {"gpu": 2}}}}`:                                                                              "3 GPUs, over its limit of 2",
		`{"lab": {"limit": {"memory_mb": 0}}, "a": {"parent": "lab", "guaranteed": {"memory_mb": 1}}}`:                                                                  "over its limit of 0",
		`{"a": {"members": ["ana"]}, "b": {"members": ["ana"]}}`:                                                                                                        "both team a and team b",
		`{"a": {"groups": [""]}}`:                                               "groups: expected 1 to 255 bytes",
		`{"a": {"limit": {"devices": {"nvidia/gpu": 1}}}}`:                      "by type, such as gpu",
		`{"lab": {"node_pool": "x"}, "a": {"parent": "lab", "node_pool": "y"}}`: `its parent lab for "x"`,
	} {
		if _, err := treeOf(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func TestALimitCountsDevicesByTypeCoresAsCPUAndOnlyItsNodePool(t *testing.T) {
	s := standOn(t, `{"vision": {"node_pool": "gpu", "limit": {"cpu_mhz": 2500, "devices": {"gpu": 8}}}}`, nil)
	s.Add("vision/", s.Weigh(Charge{{"gpu", Device("nvidia/gpu/a100")}: 6, {anyPool, Device("gpu")}: 2, {"gpu", Cores}: 2}), true, 1)
	for want, charge := range map[string]Charge{
		`team vision holds 8 of its 8 GPUs in node pool "gpu"`:                                 {{"gpu", Device("nvidia/gpu")}: 1, {"gpu", CPU}: 1000},
		`team vision holds 2000 of its 2500 MHz of CPU in node pool "gpu", and this needs 501`: {{"gpu", CPU}: 501},
		"": {{"default", Device("gpu")}: 1, {"gpu", CPU}: 500},
	} {
		if got := s.ExplainLimit("vision/", s.Weigh(charge)); got != want {
			t.Errorf("%v gave %q, want %q", charge, got, want)
		}
	}
}

func TestWhatCannotBePreemptedMayUseOnlyItsOwnAndWhatNoTeamIsGuaranteed(t *testing.T) {
	s := standOn(t, `{"lab": {"guaranteed": {"memory_mb": 500}}, "a": {"parent": "lab", "guaranteed": {"memory_mb": 100}},
		"b": {"parent": "lab", "guaranteed": {"memory_mb": 300}}, "c": {"guaranteed": {"memory_mb": 200}}}`, Charge{{"default", Memory}: 1000})
	for line, most := range map[string]int{"a/": 500, "b/": 700, "c/": 500, "default/": 300} {
		if fits, over := s.ExplainFirm(line, Amounts{{"", Memory}: most}), s.ExplainFirm(line, Amounts{{"", Memory}: most + 1}); fits != "" || over == "" {
			t.Errorf("%s should get %d MB and no more: %q, %q", line, most, fits, over)
		}
	}
}

func TestPastUsageHalvesInEachHalfLife(t *testing.T) {
	began := time.Unix(0, 0)
	h := History{}.Advance(began, time.Hour, map[string]Holding{"a/": {All: Charge{{"default", Memory}: 800}}}, 0)
	h = h.Advance(began.Add(time.Hour), time.Hour, nil, 0).Advance(began.Add(3*time.Hour), time.Hour, nil, 0)
	if mean := h.Lines[0].Mean[Memory]; math.Abs(mean-100) > 1e-6 {
		t.Errorf("an hour of 800 MB, two hours ago, counts as %v", mean)
	}
	if h = h.Advance(began.Add(100*time.Hour), time.Hour, nil, 0); len(h.Lines) > 0 {
		t.Errorf("it is never forgotten: %v", h)
	}
}
