// Package group makes a process a member of its app's consumer group, and tells
// it which partitions of the control topic it has. It fetches nothing.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/processor"
)

// Owner runs what the slots stand for. Its methods are never called at once.
type Owner interface {
	// Assigned must not block.
	Assigned(slots []int32)
	// Revoked returns once nothing more can be committed for the slots. They
	// are still this member's until then.
	Revoked(slots []int32)
	// Lost must not block. No commit for the slots may begin once it has returned.
	Lost(slots []int32)
	// Failed is told of a refusal that joining again won't change.
	Failed(err error)
}

// Config says which group to join, and as whom.
type Config struct {
	Client []kgo.Opt
	Group  string
	Topic  string
	// ClientID is the same for a process and its restarts, and for no other.
	ClientID                          string
	SessionTimeout, HeartbeatInterval time.Duration
	// RevokeTimeout is the longest that Revoked takes.
	RevokeTimeout time.Duration
	Log           *slog.Logger
}

// Member is one process's membership.
type Member struct {
	config Config
	owner  Owner
	ctx    context.Context
	cancel context.CancelFunc
	// disconnect ends the client's requests, which closing it would wait for.
	disconnect context.CancelFunc
	running    sync.WaitGroup
	slots      map[int32]bool // touched by the callbacks only, which never overlap

	mu     sync.Mutex
	client *kgo.Client
	id     string // under which the slots were assigned
}

// New returns a member that has not joined yet.
func New(owner Owner) *Member {
	return &Member{owner: owner, slots: map[int32]bool{}}
}

// Join starts to take part in the group.
func (m *Member) Join(ctx context.Context, cluster *topics.Cluster, c Config) error {
	m.config = c
	ghosts, err := selves(ctx, cluster, c)
	if err != nil {
		return err
	}
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	var connected context.Context
	connected, m.disconnect = context.WithCancel(context.Background())
	client, err := kgo.NewClient(append(slices.Clip(c.Client), kgo.WithContext(connected),
		kgo.ClientID(c.ClientID), kgo.ConsumerGroup(c.Group), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(c.HeartbeatInterval), kgo.RebalanceTimeout(c.RevokeTimeout+c.SessionTimeout),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(5*time.Second), // the control topic may grow
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost),
	)...)
	if err != nil {
		m.cancel()
		m.disconnect()
		return fmt.Errorf("configure the group's client: %w", err)
	}
	m.mu.Lock()
	m.client = client
	m.mu.Unlock()
	client.PauseFetchTopics(c.Topic)
	client.AddConsumeTopics(c.Topic)
	m.running.Go(m.watch)
	if len(ghosts) > 0 {
		m.running.Go(func() { evict(m.ctx, cluster, c, ghosts) })
	}
	return nil
}

// Identity returns the member id and generation to commit under. The id is
// empty if the group no longer knows this member by the id that its slots were
// assigned to: the client joins again under a new one without any callback.
func (m *Member) Identity() (id string, generation int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.client == nil {
		return "", -1
	}
	if id, generation = m.client.GroupMetadata(); id != m.id {
		return "", -1
	}
	return id, generation
}

func (m *Member) setID(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.id = id
}

func (m *Member) assigned(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
	hook.At(m.ctx, hook.Assigned)
	added := partitions[m.config.Topic]
	id, _ := client.GroupMetadata()
	if known, _ := m.Identity(); known != id && len(m.slots) > 0 {
		// The client thinks that it kept these, but they have had another owner meanwhile.
		kept := slices.Sorted(maps.Keys(m.slots))
		m.owner.Lost(kept)
		added = append(kept, added...)
	}
	m.setID(id)
	for _, slot := range added {
		m.slots[slot] = true
	}
	slices.Sort(added)
	m.owner.Assigned(slices.Compact(added))
}

func (m *Member) revoked(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	slots := partitions[m.config.Topic]
	if len(slots) == 0 {
		return
	}
	hook.At(m.ctx, hook.Revoked)
	if id, _ := m.Identity(); id == "" {
		m.owner.Lost(slots)
	} else {
		m.owner.Revoked(slots)
	}
	for _, slot := range slots {
		delete(m.slots, slot)
	}
}

func (m *Member) lost(context.Context, *kgo.Client, map[string][]int32) {
	m.setID("")
	m.owner.Lost(slices.Sorted(maps.Keys(m.slots)))
	clear(m.slots)
}

// watch takes the group's errors, which the client hands out as it would records.
func (m *Member) watch() {
	for m.ctx.Err() == nil {
		m.client.PollFetches(m.ctx).EachError(func(_ string, _ int32, err error) {
			_, ofGroup := errors.AsType[*kgo.ErrGroupSession](err)
			switch {
			case !ofGroup || m.ctx.Err() != nil:
			case topics.Is(err, kerr.InvalidSessionTimeout):
				m.owner.Failed(fmt.Errorf("join group %q: %w; choose a session timeout within the brokers' limits", m.config.Group, err))
			case topics.Is(err, kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.UnknownServerError),
				processor.IsTransient(topics.Classify(err)):
				m.config.Log.Warn("out of the group, and joining again", "error", err)
			default:
				m.owner.Failed(fmt.Errorf("join group %q: %w", m.config.Group, topics.Classify(err)))
			}
		})
	}
}

// Leave leaves the group, or gives up on telling it when ctx ends.
func (m *Member) Leave(ctx context.Context) {
	m.cancel()
	m.running.Wait()
	if err := m.client.LeaveGroupContext(ctx); err != nil {
		m.config.Log.Warn("could not leave the group, so it will wait for this member to time out", "error", err)
	}
	m.disconnect()
	m.client.Close()
}
