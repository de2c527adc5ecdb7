package localkafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/child"
)

const configFile = "server.properties"

// A Broker is one node of a [Cluster]. It is not safe for concurrent use.
type Broker struct {
	id      int
	addr    string
	dir     string   // its working directory
	jvm     []string // java and its flags
	process *child.Process
}

// Pid returns the id of the broker's latest process.
func (b *Broker) Pid() int { return b.process.Pid() }

// Kill ends the broker with SIGKILL, if it is running.
func (b *Broker) Kill() {
	if b.process != nil {
		b.process.Kill()
	}
}

// Restart kills the broker if it is running, starts it on the same address
// and data, and waits until it serves requests. That needs a majority of the
// cluster to be up.
func (b *Broker) Restart(ctx context.Context) error {
	b.Kill()
	log := filepath.Join(b.dir, "broker.log")
	process, err := child.StartLogged(b.java(context.WithoutCancel(ctx), "kafka.Kafka", configFile), syscall.SIGKILL, log)
	if err != nil {
		return fmt.Errorf("start Kafka broker %d: %w", b.id, err)
	}
	b.process = process
	if err := process.Await(ctx, b.probe); err != nil {
		return fmt.Errorf("start Kafka broker %d on %s: %w\n%s", b.id, b.addr, err, child.LogTail(log))
	}
	return nil
}

// probe succeeds once the broker lists itself, which it does when unfenced.
func (b *Broker) probe(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.addr))
	if err != nil {
		return err
	}
	defer client.Close()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{} // nil asks for all
	resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(resp.Brokers, func(m kmsg.MetadataResponseBroker) bool { return int(m.NodeID) == b.id }) {
		return errors.New("the broker has not joined the cluster")
	}
	return nil
}

// format writes the broker's configuration and prepares its empty log.
func (b *Broker) format(ctx context.Context, clusterID string, props map[string]string) error {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	var config []byte
	for name, value := range props {
		config = fmt.Appendf(config, "%s=%s\n", name, escape.Replace(value))
	}
	if err := os.Mkdir(b.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.dir, configFile), config, 0o600); err != nil {
		return err
	}
	out, err := b.java(ctx, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", configFile).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func (b *Broker) java(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.jvm[0], slices.Concat(b.jvm[1:], args)...)
	cmd.Dir = b.dir
	return cmd
}
