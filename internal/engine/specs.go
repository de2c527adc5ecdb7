package engine

import (
	"math"
	"strconv"
	"time"

	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/internal/wire"
)

const (
	// keptFor is how far back a database may be restored and still catch up.
	keptFor         = 7 * 24 * time.Hour
	deadLettersLife = 30 * 24 * time.Hour
	// headroom lets a record that just fits an input take on headers.
	headroom = 64 << 10
)

// specs returns the topics that the app creates.
func (s *setup) specs() []topics.Spec {
	if !s.layout.WritesKafka() {
		return nil
	}
	limit, knowsAhead := wire.DefaultLimit, false
	for _, stage := range s.layout.Stages {
		for _, input := range stage.Inputs {
			settings := s.settings[input.In(s.app)]
			limit, knowsAhead = max(limit, settings.Limit()), knowsAhead || settings[topics.AheadSetting] != ""
		}
	}
	preferred := func(name, value string) topics.Settings {
		settings := topics.Settings{"max.message.bytes": strconv.Itoa(min(limit, 1<<30) + headroom), name: value}
		if knowsAhead { // Config.MaxFuture decides, where the record can be named
			settings[topics.AheadSetting] = strconv.FormatInt(math.MaxInt64, 10)
		}
		return settings
	}
	// Only closed segments are purged or compacted.
	const segment = "67108864"

	specs := []topics.Spec{
		s.control.Spec(s.edit.Next.Slots),
		{Name: s.config.DeadLetterTopic, Partitions: 1, Preferred: preferred("retention.ms", millis(deadLettersLife))},
	}
	for _, t := range s.layout.Topics() {
		spec := topics.Spec{Name: t.In(s.app), Partitions: s.layout.Partitions[t.In(s.app)], Preferred: preferred("segment.bytes", segment)}
		switch {
		case t.Kind == plan.External:
			continue
		case t.Kind == plan.Changelog || t.Kind == plan.TableHandOver:
			spec.Required = topics.Settings{"cleanup.policy": "compact", "message.timestamp.type": "CreateTime"}
			if t.Kind == plan.TableHandOver { // a restored database needs the deletes that it lost
				spec.Preferred["delete.retention.ms"] = millis(keptFor)
			}
		case t.Expires():
			spec.Required = topics.Settings{"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"}
			spec.Preferred["retention.ms"], spec.Preferred["retention.bytes"] = millis(keptFor), "-1"
		default: // purged by its reader, and never by age or size
			spec.Required = topics.Settings{"cleanup.policy": "delete", "message.timestamp.type": "CreateTime", "retention.ms": "-1", "retention.bytes": "-1"}
		}
		specs = append(specs, spec)
	}
	return specs
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
