package stream_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// scatter sets a timer for each key, as many milliseconds after noon as its value says.
type scatter struct{}

func (scatter) Process(c *textScope, r textRecord) error {
	delay, err := strconv.Atoi(r.Value)
	c.SetTimer(r.Key, "", processor.EventTime, noon.Add(time.Duration(delay)*time.Millisecond))
	return err
}

func (scatter) OnTimer(c *textScope, _ processor.Timer[string]) error {
	c.Emit("")
	return nil
}

// Each epoch's timers span the whole time, so more of their chunks overlap than stay in memory.
func TestScatteredTimersFireOnceAndInOrder(t *testing.T) {
	const timers = 3000
	d := drive(t, strict, 1, func(s text) { s.Process("scatter", func() scatter { return scatter{} }).To(output) })
	d.Limit(32<<10, 64<<10)
	for i, delay := range rand.New(rand.NewPCG(5, 6)).Perm(timers) {
		d.Send(input, strconv.Itoa(i)+strings.Repeat(".", 1000), strconv.Itoa(1+delay), noon)
	}
	for range 3 {
		if err := d.Advance(processor.EventTime, timers/3*time.Millisecond); err != nil {
			t.Fatal(err)
		}
		d.Crash(streamtest.BeforeLocalWrite)
	}
	var got, want []int64
	for i, r := range d.Read(output) {
		got, want = append(got, r.Time.Sub(noon).Milliseconds()), append(want, int64(i+1))
	}
	if len(got) != timers || !slices.Equal(got, want) {
		t.Errorf("%d of %d timers fired, starting at %v", len(got), timers, got[:min(len(got), 20)])
	}
}

func TestAgendaChangelogIsStampedByItsClock(t *testing.T) {
	d := driveTwo(t, strict, 1, second, leftJoined)
	feedAt(t, d, "a=l@1000")
	feedAt(t, d, "a=∅@2000")
	var stamps []int64
	for _, r := range d.Read(stream.NewTopic("test-j-agenda-changelog", serde.String, serde.String)) {
		stamps = append(stamps, r.Time.UnixMilli())
	}
	expect(t, "stamps", slices.Compact(stamps), "[1000 2000]")
}
