package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

func TestAFollowerReadsWhatChangedAndEverythingIfTheLogIsLost(t *testing.T) {
	f := newFixture(t)
	shapes := backstageList{f.Queue}.FollowShapes(100, 2)
	want := func(changed, gone []string) {
		t.Helper()
		update, err := shapes.Read(f.ctx)
		f.ok(err)
		var keys []string
		for _, s := range update.Changed {
			keys = append(keys, s.Key)
		}
		f.equal([][]string{keys, update.Gone}, [][]string{changed, gone})
	}
	first := f.submit(Submission{Spec: spec("a")}).ID
	want([]string{"a"}, nil)
	inner := shapes.(*follower[backstage.Shape[Head]])
	inner.listed = time.Now().Add(time.Hour) // so that nothing but a lost log has it read everything
	want(nil, nil)
	f.submit(Submission{Spec: spec("b")})
	f.submit(Submission{Spec: spec("c")})
	f.release(first)
	want([]string{"b", "c"}, []string{"a"})

	// This is what a replica of the first release leaves behind.
	f.submit(Submission{Spec: spec("d")})
	f.ok(f.redis.XDel(f.ctx, f.prefix+"changed:shapes", f.redis.XRevRangeN(f.ctx, f.prefix+"changed:shapes", "+", "-", 1).Val()[0].ID).Err())
	inner.listed, inner.took = time.Now(), 0
	want([]string{"b", "c", "d"}, nil)

	inner.listed = time.Now().Add(time.Hour)
	f.ok(f.redis.Del(f.ctx, f.prefix+"changed:shapes").Err())
	want([]string{"b", "c", "d"}, nil)
}

func TestAShapesLineIsTheStartOfItsOrder(t *testing.T) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 1))
	for n := 1; n <= 60; n++ {
		f.submit(Submission{Owner: string(rune('a' + random.IntN(1+n/6))), Priority: 50 + random.IntN(2)})
		all, _ := f.listAll(Filter{State: Waiting})
		for _, depth := range []int{1, 5, 100} {
			read, err := backstageList{f.Queue}.ReadShapes(f.ctx, []string{"small"}, 2, depth)
			f.ok(err)
			line := read[0].Line
			same := slices.EqualFunc(line, all[:len(line)], func(h Head, r Request) bool { return h.ID == r.ID })
			if !same || len(line) == 0 || read[0].Whole && len(line) != n {
				t.Fatalf("with %d waiting and a depth of %d, the line has %d, in order: %t", n, depth, len(line), same)
			}
		}
	}
}
