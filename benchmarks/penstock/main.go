// Command penstock is Penstock's side of the benchmark. It uses the public API
// with default settings. The benchmark builds and drives it; its process.go
// describes the arguments and commands.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/penstock-go/penstock/stream"
)

// A job adds its steps to a topology.
type job func(t *stream.Topology, inputs []string, output string)

var jobs = map[string]job{
	"copy":      copyRecords,
	"wordcount": countWords,
	"count":     countByKey,
	"regroup":   countByValue,
	"join":      settleOrders,
	"tumbling":  countByMinute,
	"restart":   countByKey,
}

func main() {
	profile := flag.String("cpuprofile", "", "write the last pass's CPU profile to `file`")
	flag.Parse()
	build, ok := jobs[flag.Arg(0)]
	if !ok {
		log.Fatalf("no job is named %q", flag.Arg(0))
	}
	commit, err := time.ParseDuration(flag.Arg(2) + "ms")
	if err != nil {
		log.Fatal(err)
	}

	commands := bufio.NewScanner(os.Stdin)
	for commands.Scan() {
		pass := strings.Split(commands.Text(), "\t")
		t := stream.NewTopology()
		build(t, pass[3:], pass[2])
		app, err := stream.NewApp(t, stream.Config{
			Name:           pass[0],
			Brokers:        strings.Split(flag.Arg(1), ","),
			StateDir:       pass[1],
			CommitInterval: commit,
		})
		if err != nil {
			log.Fatal(err)
		}
		ctx, stop := context.WithCancel(context.Background())
		go func() {
			commands.Scan()
			stop()
		}()
		fmt.Println("started")
		if err := run(ctx, app, *profile); err != nil {
			log.Fatal(err)
		}
		fmt.Println("stopped")
	}
}

func run(ctx context.Context, app *stream.App, profile string) error {
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return app.Run(ctx)
}
