package stream

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Set changes a setting by its Kafka property name. The names are
// commit.interval.ms, heartbeat.interval.ms, session.timeout.ms and
// transaction.timeout.ms.
func (c *Config) Set(name, value string) error {
	durations := map[string]*time.Duration{
		"commit.interval.ms":     &c.CommitInterval,
		"heartbeat.interval.ms":  &c.Group.HeartbeatInterval,
		"session.timeout.ms":     &c.Group.SessionTimeout,
		"transaction.timeout.ms": &c.TransactionTimeout,
	}
	name = strings.TrimSpace(name)
	setting, ok := durations[name]
	if !ok {
		return fmt.Errorf("unknown property %q; the known ones are %s", name, strings.Join(slices.Sorted(maps.Keys(durations)), ", "))
	}
	millis, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
	if err != nil || millis <= 0 {
		return fmt.Errorf("property %s: %q is not a positive whole number of milliseconds", name, value)
	}
	*setting = time.Duration(millis) * time.Millisecond
	return nil
}
