package stream_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// outcome is what must be committed, however the run went.
type outcome struct {
	histories map[string][]string
	counts    map[string]int64
	letters   map[string]string // each word, once for each time that it came
	dead      []string
}

func (o *outcome) add(key, line string) {
	if strings.Contains(line, "BAD") {
		o.dead = append(o.dead, key+"="+line)
		return
	}
	before := ""
	if h := o.histories[key]; len(h) > 0 {
		before = h[len(h)-1]
	}
	o.histories[key] = append(o.histories[key], before+line)
	for word := range strings.SplitSeq(line, ",") {
		o.counts[word]++
		o.letters[word] += word
	}
}

func TestCommittedResultsMatchAModel(t *testing.T) {
	crashes := map[string][]streamtest.CrashPoint{
		"none":             nil,
		"BeforeCommit":     {streamtest.BeforeCommit},
		"CommitUnknown":    {streamtest.CommitUnknown},
		"BeforeLocalWrite": {streamtest.BeforeLocalWrite},
		"LoseState":        {streamtest.LoseState},
		"mixed":            {streamtest.BeforeCommit, streamtest.CommitUnknown, streamtest.BeforeLocalWrite, streamtest.LoseState},
	}
	for name, points := range crashes {
		for seed := range uint64(4) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) { runAgainstModel(t, seed, points) })
		}
	}
}

func runAgainstModel(t *testing.T, seed uint64, points []streamtest.CrashPoint) {
	random := rand.New(rand.NewPCG(seed, 0))
	var options []store.Option
	if seed%2 == 1 {
		options = append(options, store.Local())
	}
	d := drive(t, lenient, 3, func(s text) {
		history(s, options...).To(output)
		words := s.FlatMap(commaSeparated).GroupBy("by-word", byValue)
		counts := words.Count("counts")
		counts.To(numbers)
		counts.Into("rows", sink[int64]{"db"})
		words.Aggregate("letters", func(all, v string) (string, error) { return all + v, nil }, nil).To(second)
		s.Map(failOn("BAD")) // last, when every other step has had its effect
	})

	want := outcome{histories: map[string][]string{}, counts: map[string]int64{}, letters: map[string]string{}}
	for range 12 {
		d.Limit([]int{1, 100, 1 << 20}[random.IntN(3)], []int{0, 2000, 1 << 20}[random.IntN(3)])
		for range min(len(points), 1) * random.IntN(6) {
			d.Crash(points[random.IntN(len(points))])
		}
		for range random.IntN(20) {
			key, line := fmt.Sprint("k", random.IntN(12)), fmt.Sprintf("w%d,w%d", random.IntN(4), random.IntN(30))
			if random.IntN(10) == 0 {
				line += ",BAD"
			}
			want.add(key, line)
			send(d, key+"="+line)
		}
		feed(t, d, "")
	}

	histories := map[string][]string{}
	for _, r := range d.Read(output) {
		histories[r.Key] = append(histories[r.Key], r.Value)
	}
	expect(t, "histories", histories, fmt.Sprint(want.histories))
	counts := map[string]int64{}
	for _, r := range d.Read(numbers) {
		if r.Value <= counts[r.Key] {
			t.Errorf("the count of %s went from %d to %d", r.Key, counts[r.Key], r.Value)
		}
		counts[r.Key] = r.Value
	}
	expect(t, "counts", counts, fmt.Sprint(want.counts))
	rows := d.Sunk[string, int64]("rows")
	expect(t, "rows", latest(rows), fmt.Sprint(want.counts))
	expect(t, "number of rows", len(rows), fmt.Sprint(len(d.Read(numbers))))
	expect(t, "letters", latest(d.Read(second)), fmt.Sprint(want.letters))
	slices.Sort(want.dead)
	expect(t, "dead letters", slices.Sorted(strings.FieldsSeq(dead(d))), fmt.Sprint(want.dead))
}
