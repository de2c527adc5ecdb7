package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/stream"
)

// serve runs the app, and answers searches meanwhile.
func serve(ctx context.Context, address string, app *stream.App, x index) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if err := x.answer(w, app, r.URL.Query().Get("q")); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}
	fmt.Printf("search at http://%s/?q=WORDS\n", listener.Addr())
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		// Shutdown waits for the searches, which must end before the database closes.
		return errors.Join(app.Run(running), server.Shutdown(context.WithoutCancel(ctx)))
	})
	return group.Wait()
}
