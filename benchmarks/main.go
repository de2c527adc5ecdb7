package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/penstock-go/penstock/internal/localkafka"
)

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	brokers := o.brokers
	if brokers == "" {
		cluster, err := localkafka.Start(ctx, localkafka.Options{Heap: "2g", Properties: map[string]string{
			"group.initial.rebalance.delay.ms": "3000", // production's, since a restart is timed
			"log.segment.delete.delay.ms":      "0",    // frees the disk before the next pass, not during it
		}})
		if err != nil {
			return err
		}
		defer cluster.Close()
		brokers = strings.Join(cluster.Addrs(), ",")
	}
	if o.serve {
		fmt.Println(brokers)
		<-ctx.Done()
		return nil
	}
	k, err := dial(strings.Split(brokers, ","))
	if err != nil {
		return err
	}
	defer k.admin.Close()

	rows, err := runTrials(ctx, o, k)
	fmt.Print(report(rows))
	return err
}

// runTrials stops at the first failure, and returns the rows that it has by then.
func runTrials(ctx context.Context, o *options, k *kafka) ([]row, error) {
	dir, err := os.MkdirTemp("", "penstock-benchmarks-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	commands := make(map[string][]string)
	for _, s := range o.sides {
		if commands[s.name], err = s.build(ctx, filepath.Join(dir, s.name), o); err != nil {
			return nil, fmt.Errorf("build the side %s: %w", s.name, err)
		}
	}

	var rows []row
	for _, j := range o.jobs {
		for _, commit := range o.commits {
			for _, s := range o.sides {
				if !s.has(j.name) {
					continue
				}
				t := &trial{options: o, job: j, side: s.name, command: commands[s.name], commit: commit, kafka: k, dir: dir}
				samples, err := t.run(ctx)
				if err != nil {
					return rows, fmt.Errorf("%s: %w", t, err)
				}
				rows = append(rows, row{job: j.name, side: s.name, commit: commit, samples: samples})
			}
		}
		if o.brokers == "" {
			if err := k.remove(ctx, inputPrefix); err != nil {
				return rows, err
			}
		}
	}
	return rows, nil
}
