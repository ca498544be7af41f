package registry

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/usherq/usher/internal/stack/teststack"
)

// The plain scan below shares no code with the store or the query language.

// plainEntry is an entry as the scan knows it.
type plainEntry struct {
	number   *float64
	position *[2]float64
	age, ttl time.Duration
}

type plainKey map[string]plainEntry

// plainQuery is a query's text, and what it means.
type plainQuery struct {
	text    string
	selects func(plainKey) bool
}

var (
	// Segments that are prefixes of each other, or that sort on either side of a slash.
	somePath = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"s", "se", "s.", "s0", "å", "s%20e"}), 1, 3),
		func(segments []string) string { return strings.Join(segments, "/") })
	someValuePath = rapid.SampledFrom([]string{"s", "s/se"})
	someNumber    = rapid.OneOf(rapid.SampledFrom([]float64{-2, -0.5, math.Copysign(0, -1), 0, 1, 1080}), rapid.Float64Range(-1e300, 1e300))
	someLat       = rapid.OneOf(rapid.SampledFrom([]float64{-90, 0, 88, 90}), rapid.Float64Range(-90, 90), rapid.Float64Range(55, 56))
	someLon       = rapid.OneOf(rapid.SampledFrom([]float64{-180, -179, 0, 179, 180}), rapid.Float64Range(-180, 180), rapid.Float64Range(13, 14))
	someOwner     = rapid.SampledFrom([]string{"", "", "a", "a b", "*"})
)

func TestEveryKindOfQueryAgreesWithAPlainScan(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(t, seed.Value.Set("8"))
	}
	client := teststack.Redis(t)
	var runs, selected, passedOver int
	rapid.Check(t, func(rt *rapid.T) {
		runs++
		store := NewStore(client, fmt.Sprintf("{run%d}:", runs))
		world := drawWorld(rt, store)
		for range 20 {
			q := drawQuery(rt, 2)
			view := View{Owner: someOwner.Draw(rt, "reader"), All: rapid.Bool().Draw(rt, "operator")}
			var want []Subject
			for subject, key := range world {
				if len(key) > 0 && (view.All || subject.Owner == "" || subject.Owner == view.Owner) && q.selects(key) {
					want = append(want, subject)
				}
			}
			got := findInPages(rt, store, q.text, FindOptions{View: view, Limit: rapid.SampledFrom([]int{0, 0, 3}).Draw(rt, "limit")})
			order := cmpopts.SortSlices(func(a, b Subject) bool { return a.Owner+"\n"+a.Key < b.Owner+"\n"+b.Key })
			if diff := cmp.Diff(want, got, order); diff != "" {
				rt.Fatalf("%s in %+v (-scan +store):\n%s", q.text, view, diff)
			}
			selected, passedOver = selected+len(want), passedOver+len(world)-len(want)
		}
	})
	if selected < runs || passedOver < runs {
		t.Errorf("the queries selected %d keys and passed over %d: too one-sided to show anything", selected, passedOver)
	}
}

func findInPages(t *rapid.T, store *Store, text string, options FindOptions) []Subject {
	var found []Subject
	for {
		page, err := store.Find(t.Context(), parse(t, text), options)
		must(t, err)
		for _, match := range page.Items {
			found = append(found, match.Subject)
		}
		if options.Cursor = page.Next; page.Next == "" {
			return found
		}
	}
}

// drawWorld writes, overwrites, ages and removes entries, and returns those left alive.
func drawWorld(t *rapid.T, store *Store) map[Subject]plainKey {
	world := map[Subject]plainKey{}
	for range 40 {
		subject := Subject{Owner: someOwner.Draw(t, "owner"), Key: rapid.SampledFrom([]string{"k", "k1", "k/1", "k 1"}).Draw(t, "key")}
		if world[subject] == nil {
			world[subject] = plainKey{}
		}
		fact, entry := drawFact(t)
		if rapid.IntRange(0, 9).Draw(t, "remove") == 9 {
			_, err := store.Remove(t.Context(), subject, fact.Path)
			must(t, err)
			maps.DeleteFunc(world[subject], func(path string, _ plainEntry) bool { return startsWith(path, fact.Path) })
			continue
		}
		_, err := store.Set(t.Context(), subject, fact)
		must(t, err)
		backdate(t, store, subject, fact.Path, entry.age)
		world[subject][fact.Path] = entry
		if entry.ttl > 0 && entry.ttl < entry.age {
			delete(world[subject], fact.Path)
		}
	}
	if rapid.Bool().Draw(t, "remove the expired") {
		must(t, store.runOnce(t.Context()))
	}
	return world
}

func drawFact(t *rapid.T) (Fact, plainEntry) {
	entry := plainEntry{
		age: rapid.SampledFrom([]time.Duration{0, 2 * time.Hour}).Draw(t, "age"),
		ttl: rapid.SampledFrom([]time.Duration{0, time.Hour, 5 * time.Hour}).Draw(t, "ttl"),
	}
	fact := Fact{Path: someValuePath.Draw(t, "path"), TTL: entry.ttl}
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 0:
		entry.number = new(someNumber.Draw(t, "number"))
		fact.Value = fmt.Append(nil, *entry.number)
	case 1:
		entry.position = &[2]float64{someLat.Draw(t, "lat"), someLon.Draw(t, "lon")}
		fact.Value = fmt.Appendf(nil, `{"lat": %v, "lon": %v}`, entry.position[0], entry.position[1])
	case 2:
		fact.Path, fact.Value = somePath.Draw(t, "path"), json.RawMessage(`"1"`)
	default:
		fact.Path = somePath.Draw(t, "path")
	}
	return fact, entry
}

func drawQuery(t *rapid.T, depth int) plainQuery {
	if depth == 0 || rapid.Bool().Draw(t, "term") {
		return drawTerm(t)
	}
	a, b := drawQuery(t, depth-1), drawQuery(t, depth-1)
	return rapid.SampledFrom([]plainQuery{
		{"(" + a.text + " and " + b.text + ")", func(k plainKey) bool { return a.selects(k) && b.selects(k) }},
		{"(" + a.text + " or " + b.text + ")", func(k plainKey) bool { return a.selects(k) || b.selects(k) }},
		{"(" + a.text + " and not " + b.text + ")", func(k plainKey) bool { return a.selects(k) && !b.selects(k) }},
		{"not " + a.text, func(k plainKey) bool { return !a.selects(k) }},
	}).Draw(t, "operator")
}

func drawTerm(t *rapid.T) plainQuery {
	text, accepts := rapid.SampledFrom([]func(*rapid.T) (string, entryTest){drawPrefix, drawRange, drawBox, drawCircle}).Draw(t, "test")(t)
	fresh, valid := rapid.IntRange(0, 3).Draw(t, "fresh") == 3, rapid.IntRange(0, 3).Draw(t, "valid") == 3
	if fresh {
		text += " fresh 1h"
	}
	if valid {
		text += " valid 4h"
	}
	return plainQuery{text, func(key plainKey) bool {
		for path, e := range key {
			if accepts(path, e) && (!fresh || e.age < time.Hour) && (!valid || e.ttl == 0 || e.ttl-e.age > 4*time.Hour) {
				return true
			}
		}
		return false
	}}
}

type entryTest func(path string, e plainEntry) bool

func startsWith(path, prefix string) bool {
	have, want := strings.Split(path, "/"), strings.Split(prefix, "/")
	return len(have) >= len(want) && slices.Equal(have[:len(want)], want)
}

func drawPrefix(t *rapid.T) (string, entryTest) {
	prefix := somePath.Draw(t, "prefix")
	return prefix, func(path string, _ plainEntry) bool { return startsWith(path, prefix) }
}

func drawRange(t *rapid.T) (string, entryTest) {
	at, a, b := someValuePath.Draw(t, "path"), someNumber.Draw(t, "a"), someNumber.Draw(t, "b")
	lo, hi := min(a, b), max(a, b)
	forms := map[string]func(n float64) bool{
		"< LO":        func(n float64) bool { return n < lo },
		"<= LO":       func(n float64) bool { return n <= lo },
		"= LO":        func(n float64) bool { return n == lo },
		">= HI":       func(n float64) bool { return n >= hi },
		"> HI":        func(n float64) bool { return n > hi },
		"in [LO, HI]": func(n float64) bool { return lo <= n && n <= hi },
		"in [LO, HI)": func(n float64) bool { return lo <= n && n < hi },
		"in (LO, HI]": func(n float64) bool { return lo < n && n <= hi },
		"in (LO, HI)": func(n float64) bool { return lo < n && n < hi },
	}
	form := rapid.SampledFrom(slices.Sorted(maps.Keys(forms))).Draw(t, "form")
	return at + " " + strings.NewReplacer("LO", fmt.Sprint(lo), "HI", fmt.Sprint(hi)).Replace(form),
		func(path string, e plainEntry) bool { return path == at && e.number != nil && forms[form](*e.number) }
}

func drawBox(t *rapid.T) (string, entryTest) {
	at, a, b := someValuePath.Draw(t, "path"), someLat.Draw(t, "a"), someLat.Draw(t, "b")
	south, north, west, east := min(a, b), max(a, b), someLon.Draw(t, "west"), someLon.Draw(t, "east")
	return fmt.Sprintf("%s in box(%v, %v, %v, %v)", at, south, west, north, east), func(path string, e plainEntry) bool {
		if path != at || e.position == nil || e.position[0] < south || e.position[0] > north {
			return false
		}
		lon := e.position[1]
		return west <= east && west <= lon && lon <= east || west > east && (lon <= east || west <= lon)
	}
}

func drawCircle(t *rapid.T) (string, entryTest) {
	at, lat, lon := someValuePath.Draw(t, "path"), someLat.Draw(t, "lat"), someLon.Draw(t, "lon")
	km := rapid.SampledFrom([]float64{0.01, 40, 300, 3000, 9000, 15000, 25000}).Draw(t, "km")
	return fmt.Sprintf("%s within %vkm of (%v, %v)", at, km, lat, lon), func(path string, e plainEntry) bool {
		if path != at || e.position == nil {
			return false
		}
		// The angle between the two points, from the chord through the Earth.
		p, q := unitVector(lat, lon), unitVector(e.position[0], e.position[1])
		chord := math.Hypot(math.Hypot(p[0]-q[0], p[1]-q[1]), p[2]-q[2])
		return 2*math.Asin(min(chord/2, 1))*6371.0088 <= km
	}
}

func unitVector(lat, lon float64) [3]float64 {
	lat, lon = lat*math.Pi/180, lon*math.Pi/180
	return [3]float64{math.Cos(lat) * math.Cos(lon), math.Cos(lat) * math.Sin(lon), math.Sin(lat)}
}
