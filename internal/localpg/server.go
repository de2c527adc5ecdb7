// Package localpg runs a throwaway PostgreSQL server on loopback, from the
// PostgreSQL installed on the machine, for tests, examples and benchmarks.
package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-go/penstock/internal/child"
)

// Options configures [Start].
type Options struct {
	// Settings are server parameters, such as "max_connections". The rest keep
	// PostgreSQL's defaults, so commits are durable.
	Settings map[string]string
}

// A Server is a PostgreSQL server with its data. It is not safe for concurrent use.
type Server struct {
	binDir  string
	dir     string   // holds the data directory and the log
	owner   *account // nil for this process's own user
	url     url.URL
	args    []string
	process *child.Process // nil while stopped
}

// Start creates a server and returns once it takes connections. The context
// bounds only the start. On Linux the server dies with this process, and root
// runs it as the user postgres, or else nobody.
//
// If the machine has no PostgreSQL the error wraps [ErrNotInstalled].
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := new(Server)
	if err := s.create(ctx, opts); err != nil {
		s.Close()
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	if err := s.Restart(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) create(ctx context.Context, opts Options) (err error) {
	if s.binDir, err = findBinDir(ctx); err != nil {
		return err
	}
	addrs, err := child.FreeAddrs(1)
	if err != nil {
		return err
	}
	// Without a password, any user of the machine could run programs as the server's.
	password := rand.Text()
	s.url = url.URL{Scheme: "postgres", User: url.UserPassword("postgres", password), Host: addrs[0], Path: "/postgres", RawQuery: "sslmode=disable"}
	s.args = []string{"-D", "data", "-h", s.url.Hostname(), "-p", s.url.Port(), "-c", "unix_socket_directories="}
	for name, value := range opts.Settings {
		s.args = append(s.args, "-c", name+"="+value)
	}

	if s.dir, err = os.MkdirTemp("", "penstock-postgres-"); err != nil {
		return err
	}
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if s.owner, err = unprivileged(); err != nil {
			return err
		}
		if err := errors.Join(os.Chown(passwordFile, s.owner.uid, s.owner.gid), os.Chown(s.dir, s.owner.uid, s.owner.gid)); err != nil {
			return err
		}
	}
	out, err := s.command(ctx, "initdb", "--pgdata=data", "--username=postgres", "--pwfile=password",
		"--auth=password", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb in %s: %w\n%s", s.dir, err, out)
	}
	return nil
}

func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.binDir, program), args...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), "LC_ALL=C") // on macOS the server refuses to start without a valid locale
	if s.owner != nil {
		child.RunAs(cmd, s.owner.uid, s.owner.gid)
	}
	return cmd
}

// URL returns the superuser's connection string for the database "postgres".
// It holds a password, and stays the same across restarts.
func (s *Server) URL() string { return s.url.String() }

// Dir returns the data directory. While the server is stopped, it may be
// copied or replaced by an earlier copy with the same owner and modes.
func (s *Server) Dir() string { return filepath.Join(s.dir, "data") }

// Stop ends the server, if it is running, and keeps its data. Open
// transactions are lost. An immediate stop is like a crash: it skips the
// checkpoint, so that the next start recovers from the write-ahead log.
func (s *Server) Stop(immediate bool) error {
	if s.process == nil {
		return nil
	}
	sig := syscall.SIGINT
	if immediate {
		sig = syscall.SIGQUIT
	}
	err := s.process.Stop(sig, time.Minute)
	s.process = nil
	if err != nil {
		return fmt.Errorf("stop PostgreSQL on %s: %w", s.url.Host, err)
	}
	return nil
}

// Restart stops the server cleanly if it is running, starts it on the same
// address and data, and waits until it takes connections.
func (s *Server) Restart(ctx context.Context) (err error) {
	if err := s.Stop(false); err != nil {
		return err
	}
	log := filepath.Join(s.dir, "postgres.log")
	// Unlike SIGKILL, SIGQUIT lets the server end its backends and free its shared memory.
	s.process, err = child.StartLogged(s.command(context.WithoutCancel(ctx), "postgres", s.args...), syscall.SIGQUIT, log)
	if err == nil {
		err = s.process.Await(ctx, s.probe)
	}
	if err != nil {
		return fmt.Errorf("start PostgreSQL on %s: %w\n%s", s.url.Host, err, child.LogTail(log))
	}
	return nil
}

func (s *Server) probe(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, s.URL())
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// Close stops the server and deletes its data.
func (s *Server) Close() error {
	return errors.Join(s.Stop(true), os.RemoveAll(s.dir))
}
