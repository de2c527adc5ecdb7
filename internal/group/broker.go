package group

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/topics"
)

// This file has what joining under KIP-848 takes.

var errNoBrokerAssignors = errors.New("the brokers lack the consumer group protocol (KIP-848), or have it turned off; upgrade them to Kafka 4.0, or choose an assignor of the classic protocol")

// noFallback fails the member if its client turns to the classic protocol,
// which it does in silence when a broker refuses the other.
type noFallback struct{ owner Owner }

func (n noFallback) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.JoinGroup.Int16() {
		n.owner.Failed(errNoBrokerAssignors)
	}
}

// prepareBroker checks that the brokers can assign, and gives the group the
// timeouts that were asked for, since a member can't have its own.
func (m *Member) prepareBroker(ctx context.Context) error {
	if !m.cluster.Supports(kmsg.ConsumerGroupHeartbeat, 1) {
		return errNoBrokerAssignors
	}
	group := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: m.config.Group}
	for name, d := range map[string]time.Duration{"consumer.session.timeout.ms": m.config.SessionTimeout, "consumer.heartbeat.interval.ms": m.config.HeartbeatInterval} {
		if d != 0 {
			group.Configs = append(group.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: new(strconv.FormatInt(d.Milliseconds(), 10))})
		}
	}
	if len(group.Configs) == 0 {
		return nil
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = append(req.Resources, group)
	resp, err := req.RequestWith(ctx, m.cluster)
	if err != nil {
		return topics.Classify(fmt.Errorf("configure group %q: %w", m.config.Group, err))
	}
	for _, r := range resp.Resources {
		if err := kerr.ErrorForCode(r.ErrorCode); err != nil {
			if r.ErrorMessage != nil {
				err = fmt.Errorf("%w %s", err, *r.ErrorMessage)
			}
			return topics.Classify(fmt.Errorf("under KIP-848 the session timeout and heartbeat interval belong to the group, and the broker won't set them; "+
				"leave both unset, or keep within its group.consumer.min and max settings: %w", err))
		}
	}
	return nil
}
