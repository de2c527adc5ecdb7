// Scoreboard sums each player's points, and serves the sums over HTTP from any
// number of instances. One that does not have a player forwards to the one that does.
//
//	go run ./examples/scoreboard [FILE...]
//
// starts three instances on an embedded broker, sends them the files ("-" is
// standard input) or a built-in sample, and asks each for every score. Each line
// is "PLAYER POINTS".
//
// With -brokers it is one instance, which reads topic -in until it is interrupted.
// That has players as keys, and points as decimal text. It answers at -listen:
//
//	GET /scores/PLAYER         one score
//	GET /scores/PLAYER?lag=5s  the same, or a standby's if that is no further behind
//	GET /scores                all scores, gathered from the instances
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"strconv"

	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	f := demo.NewFlags("scoreboard", "points", "")
	address := flag.String("listen", "127.0.0.1:0", "with -brokers, answer at `HOST:PORT`")
	flag.StringVar(&f.Config.Advertise, "advertise", "", "the `HOST:PORT` at which other instances reach -listen (default: its own address)")
	flag.IntVar(&f.Config.Standbys, "standbys", 0, "keep `N` more copies of each partition's scores")
	if err := f.Parse("[FILE...]"); err != nil {
		return err
	}
	if f.Embedded() {
		return tour(ctx, f)
	}
	s, err := listen(*address, f.In, f.Config)
	if err != nil {
		return err
	}
	fmt.Printf("scores at http://%s/scores\n", s.listener.Addr())
	return s.serve(ctx)
}

func scoreboard(in string) (*stream.Topology, store.Def[string, int64]) {
	t := stream.NewTopology()
	points := t.From(stream.NewTopic(in, serde.String, serde.String)).Map(func(_, text string) (int64, error) {
		return strconv.ParseInt(text, 10, 32)
	})
	return t, points.Reduce("scores", func(a, b int64) int64 { return a + b }).Store()
}

// listen returns an instance that is ready to serve.
func listen(address, in string, c stream.Config) (s *server, err error) {
	s = &server{}
	if s.listener, err = net.Listen("tcp", address); err != nil {
		return nil, err
	}
	if own := s.listener.Addr().(*net.TCPAddr); c.Advertise == "" && own.IP.IsUnspecified() {
		err = fmt.Errorf("-listen %s is no address for others to use; give them one with -advertise", address)
	} else if c.Advertise == "" {
		c.Advertise = own.String()
	}
	var t *stream.Topology
	if t, s.scores = scoreboard(in); err == nil {
		s.app, err = demo.NewApp(t, c)
	}
	if err != nil {
		_ = s.listener.Close() // nothing has used it
		return nil, err
	}
	return s, nil
}
