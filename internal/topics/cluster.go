// Package topics asks a Kafka cluster about its topics and offsets, and creates
// and checks an app's internal topics.
package topics

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/processor"
)

const (
	// connectTimeout is how long the first answer may take.
	connectTimeout = 5 * time.Second
	// propagation is how long a broker may take to learn of a new topic.
	propagation = 2 * time.Second
	// secondOpinion is how long a broker may take to say that it has a topic which another lacks.
	secondOpinion = 500 * time.Millisecond
)

// Topic is a topic as the cluster last described it.
type Topic struct {
	Name string
	// ID is zero on brokers before 2.8.
	ID [16]byte
	// Leaders has an entry for each partition.
	Leaders  []Leader
	replicas map[int32][]int32
	asOf     time.Time
}

// Leader is the broker that serves a partition, or -1 if none does.
type Leader struct{ Broker, Epoch int32 }

// Partitions returns the partition count.
func (t Topic) Partitions() int32 { return int32(len(t.Leaders)) }

// Age returns how long ago the topic was described.
func (t Topic) Age() time.Duration { return time.Since(t.asOf) }

// IDString returns the id as Kafka's tools print it, or nothing if there is none.
func (t Topic) IDString() string {
	if t.ID == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(t.ID[:])
}

// Is reports whether a response that has a name or an id means this topic.
func (t Topic) Is(name string, id [16]byte) bool {
	return name == t.Name || name == "" && id == t.ID
}

// Cluster is a connection to Kafka, and what has been learnt through it.
type Cluster struct {
	*kgo.Client
	Admin *kadm.Client
	// Versions is what the first broker said it supports.
	Versions *kmsg.ApiVersionsResponse

	mu    sync.Mutex
	id    string
	live  []int32 // the brokers that are up
	known map[string]Topic
	// The last round of each question that many tasks ask at once.
	rounds map[question]*round
}

// Connect returns a cluster that has answered, or an error that says why it has not.
func Connect(ctx context.Context, options ...kgo.Opt) (*Cluster, error) {
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("configure the Kafka client: %w", err)
	}
	c := &Cluster{Client: client, Admin: kadm.NewClient(client), known: map[string]Topic{}, rounds: map[question]*round{}}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var cause error // more telling than the deadline that ends the last try
	err = Retry(ctx, func() error {
		err := Classify(c.greet(ctx))
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		return err
	})
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("no Kafka broker answers at %v: %w; check the addresses, that the brokers are up, and the TLS and SASL settings",
			client.OptValue(kgo.SeedBrokers), cause)
	}
	return c, nil
}

func (c *Cluster) greet(ctx context.Context) (err error) {
	c.Versions, err = firstAnswer(ctx, c.SeedBrokers(), func(ctx context.Context, seed *kgo.Broker) (*kmsg.ApiVersionsResponse, error) {
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "penstock", "0"
		return req.RequestWith(ctx, seed)
	})
	if err == nil {
		_, err = c.Describe(ctx)
	}
	return err
}

// Supports reports whether both the brokers and the client speak a request's version.
func (c *Cluster) Supports(key kmsg.Key, version int16) bool {
	ours, _ := MaxVersions(c.Client).LookupMaxKeyVersion(key.Int16())
	return ours >= version && slices.ContainsFunc(c.Versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == key.Int16() && k.MaxVersion >= version
	})
}

// ID returns the cluster's id.
func (c *Cluster) ID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.id
}

// Describe asks for the named topics. Those that don't exist are left out.
func (c *Cluster) Describe(ctx context.Context, names ...string) (map[string]Topic, error) {
	found, err := c.describe(ctx, c.anyone(), names)
	if err != nil || len(found) == len(names) {
		return found, err
	}
	// One broker may lag, and a topic that is taken for deleted stops the app.
	witnesses := c.some(anyBroker)
	for _, id := range witnesses {
		missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return found[name].Name != "" })
		if len(missing) == 0 || len(witnesses) == 1 {
			break
		}
		brief, cancel := context.WithTimeout(ctx, secondOpinion)
		theirs, _ := c.describe(brief, []kmsg.Requestor{c.Broker(int(id))}, missing) // no answer proves nothing
		cancel()
		maps.Copy(found, theirs)
	}
	return found, nil
}

func (c *Cluster) describe(ctx context.Context, whom []kmsg.Requestor, names []string) (map[string]Topic, error) {
	names = slices.Clone(names) // a slow request outlives the call
	resp, err := firstAnswer(ctx, whom, func(ctx context.Context, broker kmsg.Requestor) (*kmsg.MetadataResponse, error) {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = make([]kmsg.MetadataRequestTopic, len(names))
		for i := range names {
			req.Topics[i].Topic = &names[i]
		}
		return req.RequestWith(ctx, broker)
	})
	if err != nil {
		return nil, Classify(fmt.Errorf("describe topics: %w", err))
	}
	found := map[string]Topic{}
	for _, t := range resp.Topics {
		if t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, Classify(fmt.Errorf("describe topic %q: %w", *t.Topic, err))
		}
		topic := Topic{Name: *t.Topic, ID: t.TopicID, Leaders: make([]Leader, len(t.Partitions)), replicas: map[int32][]int32{}, asOf: time.Now()}
		for _, p := range t.Partitions {
			if int(p.Partition) < len(topic.Leaders) {
				topic.Leaders[p.Partition], topic.replicas[p.Partition] = Leader{p.Leader, p.LeaderEpoch}, p.Replicas
			}
		}
		found[topic.Name] = topic
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = c.live[:0]
	for _, b := range resp.Brokers {
		c.live = append(c.live, b.NodeID)
	}
	if resp.ClusterID != nil {
		c.id = *resp.ClusterID
	}
	maps.Copy(c.known, found)
	return found, nil
}

// Names returns the topics that the app may see, but for Kafka's own.
func (c *Cluster) Names(ctx context.Context) (names []string, err error) {
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c)
	if err != nil {
		return nil, Classify(fmt.Errorf("list topics: %w", err))
	}
	for _, t := range resp.Topics {
		if !t.IsInternal && t.Topic != nil && len(t.Partitions) > 0 {
			names = append(names, *t.Topic)
		}
	}
	return names, nil
}

// Await is Describe, but gives the topics that are wanted a moment to appear:
// the broker that answers may not have heard of a new one yet.
func (c *Cluster) Await(ctx context.Context, names []string, wanted func(name string, partitions int32) bool) (found map[string]Topic, err error) {
	deadline := time.Now().Add(propagation)
	wait := backoff.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		if found, err = c.Describe(ctx, names...); err != nil {
			return nil, err
		}
		lacking := slices.ContainsFunc(names, func(name string) bool { return wanted(name, found[name].Partitions()) })
		if !lacking || time.Now().After(deadline) || !wait.Wait(ctx) {
			return found, nil
		}
	}
}

// Known returns a topic as it was last described, if it ever was.
func (c *Cluster) Known(name string) Topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known[name]
}

// Topic returns what is known of a topic, and asks only if that is nothing, or old.
func (c *Cluster) Topic(ctx context.Context, name string) (Topic, error) {
	if t := c.Known(name); t.Age() < 10*time.Second {
		return t, nil
	}
	found, err := c.Await(ctx, []string{name}, func(_ string, partitions int32) bool { return partitions == 0 })
	t, ok := found[name]
	if !ok && err == nil {
		err = fmt.Errorf("topic %q does not exist; create it, or correct its name", name)
	}
	return t, err
}

// Classify marks an error of the Kafka client as transient, unless it is a
// broker's refusal that a retry won't change.
func Classify(err error) error {
	refusal, ok := errors.AsType[*kerr.Error](err)
	switch {
	case !ok || refusal.Retriable:
		return processor.Transient(err)
	case Denied(err):
		return fmt.Errorf("%w; grant the app's principal the ACL that it lacks", err)
	}
	return err
}

// Denied reports whether err is a missing permission.
func Denied(err error) bool {
	return Is(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed)
}

// Is reports whether err is one of a broker's refusals.
func Is(err error, refusals ...*kerr.Error) bool {
	refusal, ok := errors.AsType[*kerr.Error](err)
	return ok && slices.Contains(refusals, refusal)
}

// Retry calls try until its error is not transient, or ctx ends.
func Retry(ctx context.Context, try func() error) error {
	return backoff.Backoff{Min: 5 * time.Millisecond, Max: 250 * time.Millisecond}.Retry(ctx, processor.IsTransient, try)
}
