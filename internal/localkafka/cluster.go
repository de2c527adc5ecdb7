// Package localkafka runs a throwaway Apache Kafka cluster on loopback, for
// tests and benchmarks. It needs Java 25, and Maven 3.10 on first use.
package localkafka

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/child"
)

// Options configures [Start]. The zero value gives one broker.
type Options struct {
	// Brokers is the number of nodes, 1 by default. Each is also a controller.
	// Topics get up to three replicas.
	Brokers int
	// Version is a release of Kafka, [DefaultVersion] by default.
	Version string
	// Heap is each broker's largest heap in the form of java's -Xmx, "1g" by default.
	Heap string
	// JVM is more flags for java, such as [ShortLife].
	JVM []string
	// Dir is where the cluster makes its own directory, [os.TempDir] by default.
	Dir string
	// Properties are broker settings, which win over this package's. Those
	// allow short sessions, sweep timed-out transactions every second, create
	// no topic on demand, and set group.initial.rebalance.delay.ms to 0:
	// set that to production's 3000 wherever a restart is timed.
	Properties map[string]string
	// Secure, unless empty, is the security protocol of a second listener, such
	// as "SASL_SSL". Properties must give its keys and mechanisms.
	Secure string
}

// ShortLife is the flags for a Java program that lives for minutes, and so would never
// win back what the optimizing compiler costs.
var ShortLife = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

// Briefly returns ShortLife, followed by more arguments for java.
func Briefly(args ...string) []string { return slices.Concat(ShortLife, args) }

// A Cluster is a set of running brokers.
type Cluster struct {
	dir     string
	brokers []*Broker
	secure  []string
}

// Start starts a cluster and returns once every broker serves requests. The
// context bounds only the start. On Linux the brokers die with this process.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.Brokers < 0 {
		return nil, fmt.Errorf("start Kafka: Brokers is %d, want 1 or more", opts.Brokers)
	}
	java, err := Java()
	if err != nil {
		return nil, err
	}
	jars, err := classpath(ctx, cmp.Or(opts.Version, DefaultVersion))
	if err != nil {
		return nil, err
	}
	n := cmp.Or(opts.Brokers, 1)
	addrs, err := child.FreeAddrs(3 * n)
	if err != nil {
		return nil, fmt.Errorf("start Kafka: %w", err)
	}
	listeners, controllers := addrs[:n], addrs[n:2*n]
	dir, err := os.MkdirTemp(opts.Dir, "penstock-kafka-")
	if err != nil {
		return nil, fmt.Errorf("start Kafka: %w", err)
	}

	c := &Cluster{dir: dir}
	jvm := []string{java, "-Xmx" + cmp.Or(opts.Heap, "1g"), "-cp", jars,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true"}
	jvm = append(jvm, opts.JVM...)
	clusterID := rand.Text()[:21] + "A" // 16 bytes in base64
	// No broker is ready before a majority is up, so all start at once.
	group, ctx := errgroup.WithContext(ctx)
	for id, addr := range listeners {
		b := &Broker{id: id, addr: addr, dir: filepath.Join(dir, strconv.Itoa(id)), jvm: jvm}
		c.brokers = append(c.brokers, b)
		props := properties(id, addr, controllers)
		if opts.Secure != "" {
			c.secure = append(c.secure, addrs[2*n+id])
			props["listeners"] += "," + opts.Secure + "://" + c.secure[id]
			props["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT," + opts.Secure + ":" + opts.Secure
		}
		maps.Copy(props, opts.Properties)
		group.Go(func() error {
			if err := b.format(ctx, clusterID, props); err != nil {
				return fmt.Errorf("format Kafka broker %d: %w", id, err)
			}
			return b.Restart(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func properties(id int, addr string, controllers []string) map[string]string {
	voters := make([]string, len(controllers))
	for i, controller := range controllers {
		voters[i] = fmt.Sprintf("%d@%s", i, controller)
	}
	replicas := min(len(controllers), 3)
	replication, majority := strconv.Itoa(replicas), strconv.Itoa(replicas/2+1)
	return map[string]string{
		"process.roles":             "broker,controller",
		"node.id":                   strconv.Itoa(id),
		"listeners":                 "PLAINTEXT://" + addr + ",CONTROLLER://" + controllers[id],
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  strings.Join(voters, ","),
		"log.dirs":                  "data",

		"default.replication.factor":                       replication,
		"offsets.topic.replication.factor":                 replication,
		"transaction.state.log.replication.factor":         replication,
		"share.coordinator.state.topic.replication.factor": replication,
		"min.insync.replicas":                              majority,
		"transaction.state.log.min.isr":                    majority,
		"share.coordinator.state.topic.min.isr":            majority,

		// The default of 50 partitions each is slow to create.
		"offsets.topic.num.partitions":         "4",
		"transaction.state.log.num.partitions": "4",

		"auto.create.topics.enable":        "false",
		"group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms":     "500",
		// Under KIP-848 the broker sets these, unless a group's own
		// configuration does, within the bounds.
		"group.consumer.min.session.timeout.ms":    "500",
		"group.consumer.min.heartbeat.interval.ms": "100",
		"group.consumer.heartbeat.interval.ms":     "500",

		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
	}
}

// Addrs returns each broker's address as host:port, in order of node id.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.brokers))
	for id, b := range c.brokers {
		addrs[id] = b.addr
	}
	return addrs
}

// SecureAddrs returns the addresses of the listeners of [Options.Secure].
func (c *Cluster) SecureAddrs() []string { return c.secure }

// Broker returns the broker with the given node id. Ids count from 0.
func (c *Cluster) Broker(id int) *Broker { return c.brokers[id] }

// Close kills the brokers and deletes their data.
func (c *Cluster) Close() error {
	for _, b := range c.brokers {
		b.Kill()
	}
	return os.RemoveAll(c.dir)
}
