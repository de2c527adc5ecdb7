package e2etelemetry_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/telemetry"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

func header(key, value string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: key, Value: []byte(value)}
}

// inTrace is the header of a record that span n of trace n made.
func inTrace(n int) kgo.RecordHeader {
	return header("traceparent", fmt.Sprintf("00-%032x-%016x-01", n, n))
}

func parentHeader(s trace.SpanContext) string {
	return fmt.Sprintf("00-%s-%s-%s", s.TraceID(), s.SpanID(), s.TraceFlags())
}

func headersOf(r *kgo.Record) (all []string) {
	for _, h := range r.Headers {
		all = append(all, h.Key+"="+string(h.Value))
	}
	return all
}

// span waits for the last span with a name whose parent a traceparent names.
func (r *rig) span(name, parent string) (found sdktrace.ReadOnlySpan) {
	r.Helper()
	testenv.Eventually(r, patience, fmt.Sprintf("span %q under %s", name, parent), func() bool {
		for _, s := range r.spans.Ended() {
			if s.Name() == name && parentHeader(s.Parent()) == parent {
				found = s
			}
		}
		return found != nil
	})
	return found
}

// follow returns the traceparent that trace n has after a span in each of the topics.
func (r *rig) follow(n int, topics ...string) string {
	r.Helper()
	parent := string(inTrace(n).Value)
	for _, name := range topics {
		parent = parentHeader(r.span("process "+name, parent).SpanContext())
	}
	return "traceparent=" + parent
}

func (r *rig) wantHeaders(record *kgo.Record, want ...string) {
	r.Helper()
	if got := headersOf(record); !slices.Equal(got, want) {
		r.Errorf("the record at offset %d has headers %q, want %q", record.Offset, got, want)
	}
}

func TestContextFollowsARecordThroughARepartition(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.DeadLetters.Accept = stream.AcceptAll
	unsampled, malformed := header("traceparent", fmt.Sprintf("00-%032x-%016x-00", 2, 2)), header("traceparent", "00-nonsense")
	r.send(r.record("a", "1", inTrace(1), header("tracestate", "vendor=x"), header("own", "kept")),
		r.record("a", "2", unsampled), r.record("a", "3", malformed), r.record("a", "bad", inTrace(4)), r.record("a", "5"))
	topology := stream.NewTopology()
	topology.From(text(r.in)).Map(check).Repartition("mix", 2).To(text(r.out))
	r.start(t.Context(), topology)

	out := r.read(r.out, 4)
	r.wantHeaders(out[0], "own=kept", r.follow(1, r.in, r.config.Name+"-mix-repartition"), "tracestate=vendor=x")
	r.wantHeaders(out[1], "traceparent="+string(unsampled.Value))
	r.wantHeaders(out[2], "traceparent=00-nonsense")
	r.wantHeaders(out[3])

	first := r.span("process "+r.in, string(inTrace(1).Value))
	want := []string{
		"messaging.system.name=kafka", "messaging.operation.name=process", "messaging.operation.type=process", topic(r.in),
		"messaging.destination.partition.id=0", "kafka.offset=0", "messaging.consumer.group.name=" + r.config.Name,
	}
	if got := labels(first.Attributes()); first.SpanKind() != trace.SpanKindConsumer || first.Status().Code != codes.Unset || !hasAll(got, want) {
		t.Errorf("the first span is of kind %v, with status %v and attributes %q", first.SpanKind(), first.Status(), got)
	}
	failed := r.span("process "+r.in, string(inTrace(4).Value))
	if got := labels(failed.Attributes()); failed.Status().Code != codes.Error || !hasAll(got, []string{"error.type=error", "kafka.offset=3"}) ||
		!strings.Contains(fmt.Sprint(got), "penstock.step=Map at") {
		t.Errorf("the failed record's span has status %v and attributes %q", failed.Status(), got)
	}
	testenv.Eventually(t, patience, "a commit that links to the first record", func() bool {
		return slices.ContainsFunc(r.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool {
			return s.Name() == "commit" && s.SpanKind() == trace.SpanKindClient &&
				hasAll(labels(s.Attributes()), []string{"messaging.operation.type=settle", "penstock.commit.place=kafka"}) &&
				slices.ContainsFunc(s.Links(), func(l sdktrace.Link) bool { return l.SpanContext.SpanID() == first.SpanContext().SpanID() })
		})
	})
}

func TestContextFollowsAnUpdateThroughAggregates(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.config.DeadLetters.Accept, r.config.MinRecords, r.config.CommitInterval = stream.AcceptAll, 5, time.Minute
	// In one epoch: a has two traced records, b one that then fails, and c none.
	r.send(r.record("", "a", inTrace(1)), r.record("", "a", inTrace(2)), r.record("", "b", inTrace(3)), r.record("bad", "b", inTrace(4)), r.record("", "c"))
	topology := stream.NewTopology()
	in := topology.From(text(r.in))
	in.GroupBy("by-value", func(_, value string) string { return value }).Reduce("latest", latest).To(text(r.out))
	in.Map(func(key, _ string) (string, error) { return check("", key) })
	r.start(t.Context(), topology)

	var out []*kgo.Record
	testenv.Eventually(t, patience, "three updates", func() bool {
		if tasks := r.app.Status(); len(tasks) == 2 && len(tasks[0].Inputs) > 0 && tasks[0].Inputs[0].Position >= 3 {
			must(t, r.app.RequestCommit()) // the second stage, which has too few records to commit by itself
		}
		out = testenv.ReadCommitted(t, r.config.Brokers, r.out)
		return len(out) >= 3
	})
	partials := r.config.Name + "-by-value-latest-repartition"
	r.wantHeaders(out[0], r.follow(2, r.in, partials))
	r.wantHeaders(out[1], r.follow(3, r.in, partials))
	r.wantHeaders(out[2])
	for _, logged := range r.read(r.config.Name+"-latest-changelog", 3) {
		r.wantHeaders(logged)
	}
}

func TestCallsAreInTheirRecordsTrace(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(r.record("a", "1", inTrace(1)))
	topology := stream.NewTopology()
	topology.From(text(r.in)).Async("ask", 2, func(ctx context.Context, _, _ string) (string, error) {
		return parentHeader(trace.SpanContextFromContext(ctx)), nil
	}).To(text(r.out))
	r.start(t.Context(), topology)

	out := r.read(r.out, 1)[0]
	r.wantHeaders(out, r.follow(1, r.in))
	if call := parentHeader(r.span("call ask", string(inTrace(1).Value)).SpanContext()); string(out.Value) != call {
		t.Errorf("the call's context had span %s, want %s", out.Value, call)
	}
}

func TestTracingOverridesNoProcessorAndFailsNoRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(r.record("own", "1", inTrace(1)), r.record("big", "2", inTrace(2)))
	topology := stream.NewTopology()
	topology.From(text(r.in)).Process("headers", func() processor.Func[string, string, string] {
		return func(c *processor.Context[string, string], record processor.Record[string, string]) error {
			if record.Headers = []processor.Header{processor.Header(inTrace(9))}; record.Key == secret+"big" {
				record.Headers, record.Value = nil, strings.Repeat("x", 1<<20-120) // it just fits
			}
			c.Forward(record)
			return nil
		}
	}).To(text(r.out))
	r.start(t.Context(), topology)

	out := r.read(r.out, 2)
	r.wantHeaders(out[0], "traceparent="+string(inTrace(9).Value))
	r.wantHeaders(out[1])
}

// It sets the globals, and so runs alone.
func TestTheGlobalProvidersAreTheDefault(t *testing.T) {
	if tracer, _ := telemetry.New("app", telemetry.Providers{}).Opening(checkpoint.Task{}); tracer != nil {
		t.Error("with no provider, a task has a tracer to call for its records")
	}
	r := newRig(t, 1)
	otel.SetMeterProvider(r.config.MeterProvider)
	otel.SetTracerProvider(r.config.TracerProvider)
	defer otel.SetMeterProvider(metricnoop.NewMeterProvider())
	defer otel.SetTracerProvider(tracenoop.NewTracerProvider())
	r.config.MeterProvider, r.config.TracerProvider = nil, nil
	r.send(r.record("a", "1", inTrace(1)))
	r.start(t.Context(), r.copies())
	r.wantHeaders(r.read(r.out, 1)[0], r.follow(1, r.in))
	r.await(consumed, is(1))
}
