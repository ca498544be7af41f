package timetable

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/hashicorp/cronexpr"
	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func at(text string) time.Time { return must(time.Parse(time.RFC3339, text)) }

func timesOf(zone string, crons ...string) Times {
	return must(Parse(crons, must(time.LoadLocation(zone))))
}

func TestTimesAcrossAChangeOfTheClocks(t *testing.T) {
	for name, c := range map[string]struct{ zone, crons, from, want string }{
		"a skipped time comes as the gap ends": {"America/New_York", "30 2 * * *", "2027-03-13T00:00:00Z",
			"03-13T02:30-05:00 03-14T03:00-04:00 03-15T02:30-04:00"},
		"times in one gap come as one": {"America/New_York", "0,30 2,3 * * *", "2027-03-14T00:00:00Z",
			"03-14T03:00-04:00 03-14T03:30-04:00 03-15T02:00-04:00"},
		"a repeated time comes once": {"America/New_York", "30 1 * * *", "2027-11-07T00:00:00Z",
			"11-07T01:30-04:00 11-08T01:30-05:00"},
		"not from within the repeat either": {"America/New_York", "30 1 * * *", "2027-11-07T06:10:00Z", "11-08T01:30-05:00"},
		"every hour includes the repeated one": {"Europe/Berlin", "30 * * * *", "2027-10-31T00:00:00Z",
			"10-31T02:30+02:00 10-31T02:30+01:00 10-31T03:30+01:00"},
		"every hour has no extra at a gap": {"Europe/Berlin", "30 0-23 * * *", "2027-03-28T00:00:00Z",
			"03-28T01:30+01:00 03-28T03:30+02:00"},
		"@hourly":               {"Europe/Berlin", "@hourly", "2027-10-30T23:30:00Z", "10-31T02:00+02:00 10-31T02:00+01:00"},
		"no midnight":           {"America/Havana", "@daily", "2027-03-13T12:00:00Z", "03-14T01:00-04:00 03-15T00:00-04:00"},
		"a gap of half an hour": {"Australia/Lord_Howe", "15 2 * * *", "2027-10-02T00:00:00Z", "10-03T02:30+11:00 10-04T02:15+11:00"},
		"a leap year's end":     {"Europe/Berlin", "0 12 * * *", "2040-12-30T12:00:00Z", "12-31T12:00+01:00 01-01T12:00+01:00"},
		"crons that coincide":   {"UTC", "0 */6 * * *|0 12,13 * * *", "2027-01-01T07:00:00Z", "01-01T12:00Z 01-01T13:00Z 01-01T18:00Z"},
		"one cron has run out":  {"UTC", "0 0 1 1 * 2020|0 0 L 2 *", "2028-01-01T07:00:00Z", "02-29T00:00Z 02-28T00:00Z"},
	} {
		times, next := timesOf(c.zone, strings.Split(c.crons, "|")...), at(c.from)
		var got []string
		for range strings.Fields(c.want) {
			next = times.Next(next)
			got = append(got, next.Format("01-02T15:04Z07:00"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

var someZones = []string{"UTC", "America/New_York", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kathmandu"}

func TestADailyTimeComesOnceEachDayOfTheYearInAnyZone(t *testing.T) {
	for _, zone := range someZones {
		for _, text := range []string{"@daily", "30 0 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "30 23 * * *"} {
			times := timesOf(zone, text)
			next := time.Date(2027, 12, 31, 23, 59, 0, 0, times.zone)
			for day := 1; day <= 366; day++ {
				if next = times.Next(next); next.YearDay() != day {
					t.Fatalf("%q in %s: day %d has %s", text, zone, day, next)
				}
			}
		}
	}
}

func TestAwayFromAChangeTimesAreNomads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"*/7 * * * *", "0 9 * * mon-fri", "*/5 * * * * * *", "0 12 LW * *", "0 6 * * 5#2", "@hourly", "0 8 1,15 * 7 *"}).Draw(t, "cron")
		times := timesOf(rapid.SampledFrom(someZones).Draw(t, "zone"), text)
		from := time.UnixMilli(rapid.Int64Range(1.8e12, 2.4e12).Draw(t, "from")).In(times.zone)
		want := cronexpr.MustParse(text).Next(from)
		if got := times.Next(from); !got.Equal(want) && offsetAt(from.Add(-24*time.Hour)) == offsetAt(want.Add(24*time.Hour)) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestABadCronIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "missing field",
		"@every 5m":                             "missing field",
		"61 * * * *":                            "minute field",
		"0 22-2 * * *":                          "22-2 runs backwards",
		"50-10 * * * * * *":                     "50-10 runs backwards",
		"0 0 * nov-feb *":                       "runs backwards",
		"0 0 30 2 *":                            "no such day",
		strings.Repeat("1,", 200) + "1 * * * *": "longer",
	} {
		if _, err := Parse([]string{text}, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// catchUp takes steps until nothing is due, and returns the times that got a request.
func catchUp(r Rules, cursor *time.Time, now time.Time) (made []time.Time) {
	for {
		d := r.Decide(*cursor, now, false)
		if *cursor = d.Cursor; d.Due.IsZero() {
			return made
		}
		made = append(made, d.Due)
	}
}

func TestTheRuleForMissedTimes(t *testing.T) {
	for _, c := range []struct {
		missed    Missed
		cron, now string
		count     int
		firstMade string
	}{
		{None, "@hourly", "2027-01-01T05:30:00Z", 0, ""},
		{None, "@hourly", "2027-01-01T05:00:59Z", 1, "2027-01-01T05:00:00Z"},
		{Last, "@hourly", "2027-01-01T05:30:00Z", 1, "2027-01-01T05:00:00Z"},
		{Last, "@hourly", "2027-01-01T05:00:10Z", 1, "2027-01-01T05:00:00Z"},
		{Last, "0 3 1 1 * 2027", "2028-01-01T00:00:00Z", 1, "2027-01-01T03:00:00Z"},
		{All, "@hourly", "2027-01-01T05:30:00Z", 5, "2027-01-01T01:00:00Z"},
		{All, "* * * * * * *", "2037-01-01T00:00:00Z", mostMadeUp + 60, "2036-12-31T23:57:21Z"},
	} {
		cursor := at("2027-01-01T00:00:00Z")
		made := catchUp(Rules{timesOf("UTC", c.cron), Allow, c.missed}, &cursor, at(c.now))
		if len(made) != c.count || len(made) > 0 && !made[0].Equal(at(c.firstMade)) {
			t.Errorf("%+v: made %v", c, made)
		}
	}
	d := Rules{timesOf("UTC", "@hourly"), Allow, Last}.Decide(at("2027-01-01T00:00:00Z"), at("2027-01-01T05:30:00Z"), false)
	if want := "2027-01-01T01:00:00Z to 2027-01-01T04:00:00Z: missed"; d.Skipped != want {
		t.Errorf("got %q, want %q", d.Skipped, want)
	}
}

func TestTheRuleForOverlap(t *testing.T) {
	due, next := at("2027-01-01T01:00:00Z"), at("2027-01-01T02:00:00Z")
	for overlap, want := range map[Overlap]Decision{
		Allow:   {Due: due},
		Wait:    {Due: due, Follow: true},
		Replace: {Due: due, Follow: true, Release: true},
		Skip:    {Skipped: "2027-01-01T01:00:00Z: the last request had not ended"},
	} {
		rules := Rules{timesOf("UTC", "@hourly"), overlap, Last}
		for live, want := range map[bool]Decision{true: want, false: {Due: due}} {
			want.Cursor, want.Next = due, next
			if got := rules.Decide(due.Add(-time.Hour), due.Add(time.Second), live); got != want {
				t.Errorf("%s, live %t: got %+v, want %+v", overlap, live, got, want)
			}
		}
	}
}

func TestEachTimeGetsOneRequestHoweverTheClockIsSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cron := rapid.SampledFrom([]string{"*/20 * * * *", "30 1,2 * * *"}).Draw(t, "cron")
		rules := Rules{timesOf("America/New_York", cron), Allow, All}
		began := at(rapid.SampledFrom([]string{"2027-03-14T03:00:00Z", "2027-11-07T02:00:00Z"}).Draw(t, "began"))
		cursor, now, latest := began, began, began
		var made, want []time.Time
		for _, seconds := range rapid.SliceOf(rapid.IntRange(-7200, 10800)).Draw(t, "steps") {
			if now = now.Add(time.Duration(seconds) * time.Second); now.After(latest) {
				latest = now
			}
			made = append(made, catchUp(rules, &cursor, now)...)
		}
		for next := rules.Times.Next(began); !next.After(latest); next = rules.Times.Next(next) {
			want = append(want, next)
		}
		if !slices.EqualFunc(made, want, time.Time.Equal) {
			t.Fatalf("made %v, want %v", made, want)
		}
	})
}
