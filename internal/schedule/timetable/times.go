// Package timetable says when a schedule is due, and what is then to be done. It is pure.
package timetable

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/cronexpr"
)

const (
	maxCrons      = 20
	maxCronLength = 256
)

// Times is the instants that some cron expressions name in a time zone. It is not safe for concurrent use.
type Times struct {
	crons []cron
	zone  *time.Location
}

type cron struct {
	*cronexpr.Expression
	// hourly says that it names every hour, so that it follows the time that passes
	// and not the clock on the wall.
	hourly bool
}

// Parse reads expressions as Nomad does.
func Parse(expressions []string, zone *time.Location) (Times, error) {
	if len(expressions) == 0 || len(expressions) > maxCrons {
		return Times{}, fmt.Errorf("a schedule needs 1 to %d cron expressions, such as \"30 2 * * *\"", maxCrons)
	}
	times := Times{zone: zone}
	for _, text := range expressions {
		c, err := parseCron(text)
		if err != nil {
			return Times{}, fmt.Errorf("the cron expression %.70q: %w; the fields are minute, hour, day of month, month and day of week", text, err)
		}
		times.crons = append(times.crons, c)
	}
	return times, nil
}

var (
	numberRange = regexp.MustCompile(`(\d+)-(\d+)`)
	epoch       = time.Unix(0, 0).UTC()
)

func parseCron(text string) (c cron, err error) {
	if len(text) > maxCronLength {
		return c, fmt.Errorf("it is longer than %d bytes", maxCronLength)
	}
	if c.Expression, err = cronexpr.Parse(text); err != nil {
		return c, err
	}
	// The library reads a backward range as empty. It then panics, or tries every minute of the century.
	defer func() {
		if recover() != nil {
			err = errors.New("a range in it runs backwards")
		}
	}()
	clock := clockFields(text)
	for _, span := range numberRange.FindAllStringSubmatch(strings.Join(clock, " "), -1) {
		first, _ := strconv.Atoi(span[1])
		if last, _ := strconv.Atoi(span[2]); first > last {
			return c, fmt.Errorf("the range %s runs backwards, so write it as two", span[0])
		}
	}
	if c.Next(epoch).IsZero() {
		return c, errors.New("there is no such day")
	}
	if c.hourly = strings.TrimSpace(text) == "@hourly"; len(clock) > 0 {
		hours := cronexpr.MustParse("0 "+clock[len(clock)-1]+" * * *").NextN(epoch.Add(-time.Second), 24)
		c.hourly = hours[23].Day() == 1
	}
	return c, nil
}

// clockFields gives an expression's fields up to the hour, or none if it is a name such as @daily.
func clockFields(text string) []string {
	switch fields := strings.Fields(text); {
	case len(fields) < 5 || strings.Contains(text, "@"):
		return nil
	case len(fields) >= 7:
		return fields[:3]
	default:
		return fields[:2]
	}
}

// Next returns the first time after the given one, or zero if there is none.
func (t Times) Next(after time.Time) time.Time {
	var nexts []time.Time
	for _, c := range t.crons {
		if next := c.next(after.In(t.zone)); !next.IsZero() {
			nexts = append(nexts, next)
		}
	}
	if len(nexts) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(nexts, time.Time.Compare)
}

// next asks the library only about a wall clock without a zone. Given one, it would
// drop a time that the clocks skip, and give twice one that they repeat.
func (c cron) next(after time.Time) time.Time {
	for from := after.Truncate(time.Second).Add(time.Second); ; {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(24 * time.Hour) // ZoneBounds ends a leap year a day early.
		}
		offset := offsetAt(from)
		wall := from.UTC().Add(offset)
		if !c.hourly && !start.IsZero() {
			// The wall clock has shown everything below this, or has leapt from here.
			shown := start.UTC().Add(offsetAt(start.Add(-time.Second)))
			if from.Equal(start) || wall.Before(shown) {
				wall = shown
			}
		}
		next := c.Next(wall.Add(-time.Second))
		if next.IsZero() {
			return next
		}
		if next = next.Add(-offset).In(from.Location()); next.Before(from) {
			return from
		}
		if end.IsZero() || next.Before(end) {
			return next
		}
		from = end
	}
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// allButLast returns the latest of the times in (after, until] that has keep more
// behind it, or zero. It bisects, since there may be millions.
func (t Times) allButLast(after, until time.Time, keep int) time.Time {
	tooMany := func(from time.Time) bool {
		for range keep + 1 {
			if from = t.Next(from); from.IsZero() || from.After(until) {
				return false
			}
		}
		return true
	}
	if !tooMany(after) {
		return time.Time{}
	}
	second := func(n int) time.Time { return time.Unix(after.Unix()+int64(n), 0).In(t.zone) }
	return second(sort.Search(int(until.Unix()-after.Unix()), func(n int) bool { return !tooMany(second(n)) }))
}
