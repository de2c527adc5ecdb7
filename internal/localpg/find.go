package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// ErrNotInstalled means that the machine has no PostgreSQL server. The error
// that wraps it names the command that installs one.
var ErrNotInstalled = errors.New("no PostgreSQL server is installed")

// offPath matches where Debian, PostgreSQL's RPMs and Homebrew put the server.
var offPath = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
}

// findBinDir returns a directory that holds both initdb and postgres.
func findBinDir(ctx context.Context) (string, error) {
	var dirs []string
	if path, err := exec.LookPath("postgres"); err == nil {
		dirs = append(dirs, filepath.Dir(path))
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range offPath {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		slices.Reverse(matches)              // newest first
		dirs = append(dirs, matches...)
	}
	for _, dir := range dirs {
		// A client-only installation has the directory, and may have initdb.
		_, errInit := exec.LookPath(filepath.Join(dir, "initdb"))
		_, errServer := exec.LookPath(filepath.Join(dir, "postgres"))
		if errInit == nil && errServer == nil {
			return dir, nil
		}
	}
	install := "sudo apt-get install postgresql"
	if runtime.GOOS == "darwin" {
		install = "brew install postgresql@17"
	}
	return "", fmt.Errorf("%w; get one with `%s`", ErrNotInstalled, install)
}

// An account is a user of the operating system.
type account struct{ uid, gid int }

// unprivileged returns the account that runs the server in place of root,
// which PostgreSQL refuses.
func unprivileged() (*account, error) {
	u, err := user.Lookup("postgres")
	if err != nil {
		u, err = user.Lookup("nobody")
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot run as root, and there is no user postgres or nobody: %w", err)
	}
	uid, errUID := strconv.Atoi(u.Uid)
	gid, errGID := strconv.Atoi(u.Gid)
	return &account{uid, gid}, cmp.Or(errUID, errGID)
}
