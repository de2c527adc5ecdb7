package operator_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

var output = stream.NewTopic("out", serde.String, serde.String)

// nowhere is a sink that the driver commits to memory.
type nowhere struct {
	checkpoint.Sink[string, string]
}

type place struct{ checkpoint.Database }

func (place) Place() string                   { return "nowhere" }
func (nowhere) Database() checkpoint.Database { return place{} }
func (nowhere) Check(context.Context) error   { return nil }

// headed sends one record with a header through a repartition, and then a hand-over.
func headed(t *testing.T, topic string, headers ...processor.Header) (*streamtest.Driver, error) {
	topology := stream.NewTopology()
	s := topology.From(input).Repartition("r", 0)
	s.To(output)
	only(s, "row").Into("rows", nowhere{})
	d := streamtest.New(t, topology, stream.Config{}, 1)
	d.SendRaw(topic, raw{Key: []byte("k"), Value: []byte("v"), Time: time.UnixMilli(1), Headers: headers})
	return d, d.Drain()
}

func TestDamagedTimeHeaderFailsItsRecord(t *testing.T) {
	for _, c := range []struct {
		topic, header string
		headers       []processor.Header
	}{
		{"test-r-repartition", "penstock.turn", []processor.Header{{Key: "penstock.turn", Value: make([]byte, 7)}}},
		{"test-rows-handover", "penstock.time", []processor.Header{{Key: "penstock.time", Value: make([]byte, 9)}}},
		{"test-rows-handover", "penstock.time", nil},
	} {
		if _, err := headed(t, c.topic, c.headers...); !strings.Contains(fmt.Sprint(err), c.header) {
			t.Errorf("%s with %v gave %v", c.topic, c.headers, err)
		}
	}
}

func TestUsersHeaderIsNoTurn(t *testing.T) {
	for _, value := range []string{"short", "8 bytes!"} {
		d, err := headed(t, "in", processor.Header{Key: "penstock.turn", Value: []byte(value)})
		if got := d.Read(output); err != nil || len(got[0].Headers) != 1 || string(got[0].Headers[0].Value) != value {
			t.Errorf("%q came through as %v, %v", value, got, err)
		}
	}
}
