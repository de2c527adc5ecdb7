package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// server is one instance.
type server struct {
	listener net.Listener
	app      *stream.App
	scores   store.Def[string, int64]
}

func (s *server) serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /scores/{player...}", s.one)
	mux.HandleFunc("GET /scores", s.all)
	mux.HandleFunc("GET /partitions/{number}", s.partition)
	return demo.Serve(ctx, s.listener, s.app, mux)
}

// forwarded marks a request from another instance. While a task moves, two may
// each name the other, so such a request goes no further.
const forwarded = "Scoreboard-Forwarded"

func (s *server) one(w http.ResponseWriter, r *http.Request) {
	var lag time.Duration
	if text := r.FormValue("lag"); text != "" {
		var err error
		if lag, err = time.ParseDuration(text); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	score, found, err := s.app.Get(r.Context(), s.scores, r.PathValue("player"), stream.AcceptLag(lag))
	elsewhere, _ := errors.AsType[*stream.NotHereError](err)
	switch {
	case elsewhere != nil && elsewhere.Owner != "" && r.Header.Get(forwarded) == "":
		forward(w, r, elsewhere.Owner)
	case err != nil:
		fail(w, err)
	case !found:
		http.Error(w, "no such player", http.StatusNotFound)
	default:
		fmt.Fprintln(w, score)
	}
}

func forward(w http.ResponseWriter, r *http.Request, owner string) {
	resp, err := ask(r.Context(), owner, r.URL.RequestURI(), true)
	if err != nil {
		fail(w, err)
		return
	}
	defer resp.Body.Close()
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	finish(io.Copy(w, resp.Body))
}

// all asks for each partition by its number, so none is left out or read twice
// while tasks move.
func (s *server) all(w http.ResponseWriter, r *http.Request) {
	locations, err := s.app.Locations(r.Context(), s.scores)
	if err != nil {
		fail(w, err)
		return
	}
	var parts []io.Reader
	for _, at := range locations {
		if at.Owner == "" {
			fail(w, &stream.NotHereError{Store: s.scores.Name(), Partition: at.Partition})
			return
		}
		resp, err := ask(r.Context(), at.Owner, fmt.Sprint("/partitions/", at.Partition), true)
		if err != nil {
			fail(w, err)
			return
		}
		defer resp.Body.Close()
		if parts = append(parts, resp.Body); resp.StatusCode != http.StatusOK {
			http.Error(w, fmt.Sprintf("partition %d: %s", at.Partition, resp.Status), resp.StatusCode)
			return
		}
	}
	finish(io.Copy(w, io.MultiReader(parts...)))
}

func (s *server) partition(w http.ResponseWriter, r *http.Request) {
	number, err := strconv.ParseUint(r.PathValue("number"), 10, 31)
	if err != nil {
		http.Error(w, "that is not a partition's number", http.StatusBadRequest)
		return
	}
	out, rows := bufio.NewWriter(w), 0
	for row, err := range s.app.Scan(r.Context(), s.scores, nil, nil, stream.InPartition(int32(number))) {
		if err != nil && rows == 0 {
			fail(w, err)
			return
		}
		finish(0, err)
		fmt.Fprintf(out, "%q %d\n", row.Key, row.Value)
		rows++
	}
	finish(0, out.Flush())
}

// finish cuts the connection after an error, so that half an answer can't pass for a whole one.
func finish(_ int64, err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// fail tells the client to try again if a partition is moving, or its owner is gone.
func fail(w http.ResponseWriter, err error) {
	_, moving := errors.AsType[*stream.NotHereError](err)
	if _, gone := errors.AsType[net.Error](err); moving || gone {
		w.Header().Set("Retry-After", "1")
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	http.Error(w, err.Error(), http.StatusInternalServerError)
}

// peers talks to the instances themselves, and never through a proxy.
var peers = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{IdleConnTimeout: 5 * time.Second}}

func ask(ctx context.Context, instance, path string, last bool) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+instance+path, nil)
	if err != nil {
		return nil, err
	}
	if last {
		r.Header.Set(forwarded, "1")
	}
	return peers.Do(r)
}
