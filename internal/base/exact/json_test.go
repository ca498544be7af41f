package exact

import "testing"

func TestValuesAreEqualByWhatTheyMean(t *testing.T) {
	for pair, want := range map[string]bool{
		`[2, 2.0]`:                             true,
		`[{"a": [1e3]}, {"a": [1000]}]`:        true,
		`[null, null]`:                         true,
		`[9007199254740993, 9007199254740992]`: false,
		`[2, "2"]`:                             false,
		`["a", ["a"]]`:                         false,
		`[{"a": 1}, {"a": 1, "b": null}]`:      false,
	} {
		var values [2]any
		if err := Unmarshal([]byte(pair), &values); err != nil || Equal(values[0], values[1]) != want {
			t.Errorf("%s: want %t, error %v", pair, want, err)
		}
	}
}

func TestTextAfterTheValueIsRefused(t *testing.T) {
	var value any
	if Unmarshal([]byte(`{} and more`), &value) == nil {
		t.Errorf("got %v", value)
	}
}
