package localpg

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/penstock-go/penstock/internal/testenv"
)

// start skips the test unless real servers were asked for and this machine can start one.
func start(t *testing.T, settings map[string]string) (*Server, error) {
	t.Helper()
	if os.Getenv(testenv.PostgresVar) == "" {
		t.Skip("starts PostgreSQL: run `make test`")
	}
	server, err := Start(t.Context(), Options{Settings: settings})
	if errors.Is(err, ErrNotInstalled) {
		t.Skip(err)
	}
	return server, err
}

func TestDataOutlivesRestarts(t *testing.T) {
	server, err := start(t, map[string]string{"work_mem": "7MB"})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	query := func(sql string) (result string, err error) {
		conn, err := pgx.Connect(t.Context(), server.URL())
		if err != nil {
			return "", err
		}
		defer conn.Close(t.Context())
		err = conn.QueryRow(t.Context(), sql).Scan(&result)
		return result, err
	}
	if _, err := query("CREATE TABLE kept AS SELECT current_setting('work_mem') AS setting"); !errors.Is(err, pgx.ErrNoRows) {
		t.Fatal(err)
	}

	for _, immediate := range []bool{true, false} {
		if err := server.Stop(immediate); err != nil {
			t.Fatal(err)
		}
		if _, err := query("SELECT 'up'"); err == nil {
			t.Fatalf("the server answers after Stop(%v)", immediate)
		}
		if err := server.Restart(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got, err := query("SELECT setting FROM kept"); got != "7MB" {
			t.Fatalf("after Stop(%v) read %q, %v; want 7MB", immediate, got, err)
		}
	}

	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(server.Dir()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Close left the data directory: %v", err)
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	if _, err := start(t, map[string]string{"work_mem": "plenty"}); err == nil || !strings.Contains(err.Error(), "work_mem") {
		t.Errorf("got %v, want an error that names the setting", err)
	}
}

func TestNotInstalled(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	saved := offPath
	offPath = nil
	defer func() { offPath = saved }()
	if _, err := Start(t.Context(), Options{}); !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), " install postgresql") {
		t.Errorf("got %v, want ErrNotInstalled with the command that installs it", err)
	}
}
