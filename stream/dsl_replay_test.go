package stream_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func TestReplayThatFailsOtherRecordsStopsTheApp(t *testing.T) {
	for name, c := range map[string]struct {
		config        stream.Config
		first, replay string // the value that fails
		want          string
	}{
		"none had failed":    {strict, "", "2", "offset 1"},
		"none was set aside": {lenient, "", "2", "offset 1"},
		"another had":        {lenient, "1", "2", "other records"},
		"none fails now":     {lenient, "1", "", "other records"},
	} {
		t.Run(name, func(t *testing.T) {
			failing := c.first
			d := drive(t, c.config, 1, func(s text) {
				history(s.Map(func(_, v string) (string, error) {
					if v == failing {
						return "", errBad
					}
					return v, nil
				}), store.Local()).To(output)
			})
			feed(t, d, "a=1 a=2")
			failing = c.replay
			d.Crash(streamtest.LoseState)
			send(d, "a=3")
			expectError(t, d.Drain(), c.want)
		})
	}
}

func TestTombstoneDoesNotMoveExtractedTime(t *testing.T) {
	timed := input.WithTime(func(_, v string) time.Time {
		millis, _ := strconv.Atoi(v)
		return time.UnixMilli(int64(millis))
	})
	topology := stream.NewTopology()
	topology.From(timed).Distinct("once", time.Second).To(output)
	d := streamtest.New(t, topology, strict, 1)
	feed(t, d, "a=1000 a=∅ b=1001") // Kafka stamps all three decades later
	expect(t, "output", written(d, output), "a=1000 a=∅ b=1001")
	expect(t, "dead letters", dead(d), "")
	expect(t, "the tombstone's time", d.Read(output)[1].Time.UnixMilli(), "1000")
}
