package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

const asVictim = "as-victim"

func TestMain(m *testing.M) {
	if args := os.Args[1:]; len(args) == 5 && args[0] == asVictim {
		log.Fatal(victim(takeoverConfig(args[1], strings.Split(args[2], ","), stream.Assignor(args[3])), args[4]))
	}
	m.Run()
}

// takeoverConfig has a transaction timeout that is too long to be what frees the work.
func takeoverConfig(app string, brokers []string, assignor stream.Assignor) stream.Config {
	return stream.Config{
		Name: app, Brokers: brokers, TransactionTimeout: time.Minute,
		Group: stream.Group{Assignors: []stream.Assignor{assignor}, SessionTimeout: 10 * time.Second},
	}
}

// victim is a member that answers SIGTERM by killing itself at the worst moment:
// when a transaction has all its records and offsets, and lacks only its end.
func victim(c stream.Config, stateDir string) error {
	doomed, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	c.StateDir = stateDir
	app, err := stream.NewApp(counting(c.Name, func(string) {}), c)
	if err != nil {
		return err
	}
	return app.Run(hook.With(context.Background(), func(p hook.Point) {
		if p == hook.BeforeCommit && doomed.Err() != nil {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}))
}

// BenchmarkTakeover reports the longest commit gap after a SIGKILL with no
// restart, over all iterations. The package's comment has the method.
func BenchmarkTakeover(b *testing.B) {
	brokers := realBrokers(b)
	for _, assignor := range []stream.Assignor{stream.Sticky, stream.CooperativeSticky, stream.BrokerUniform} {
		b.Run(string(assignor), func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				longest = max(longest, takeover(b, brokers, assignor))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(longest.Seconds(), "s-gap")
		})
	}
}

func takeover(b *testing.B, brokers []string, assignor stream.Assignor) (longest time.Duration) {
	d := startDrumbeat(b, brokers, partitions)
	doomed := testenv.Start(b, os.Args[0], asVictim, d.app, strings.Join(brokers, ","), string(assignor), b.TempDir())
	time.Sleep(beatEvery)
	d.catchUp()
	survivor, stop := runApp(b, counting(d.app, func(string) {}), takeoverConfig(d.app, brokers, assignor))
	defer stop()
	testenv.Eventually(b, patience, "half of the tasks", func() bool { return len(survivor.Status()) == partitions/2 })
	time.Sleep(time.Second)
	d.catchUp()

	began := time.Now()
	if err := doomed.Stop(); err == nil || err.Error() != "signal: killed" {
		b.Fatalf("the victim ended with %v", err)
	}
	d.finish()
	for p := range partitions {
		longest = max(longest, d.longestGap(p, began))
	}
	return longest
}
