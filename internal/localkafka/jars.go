package localkafka

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// DefaultVersion is the release of Apache Kafka that runs unless [Options] names another.
const DefaultVersion = "4.4.0"

const installHint = "it takes Java 25 and Maven 3.10 or later, which `scripts/install-tools.sh java maven` installs or names"

//go:embed pom.xml
var pom []byte

// Java returns the path of the java program: the one under JAVA_HOME if that
// is set, as for Maven, and otherwise the one on PATH.
func Java() (string, error) {
	name := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		name = filepath.Join(home, "bin", "java")
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("find Java: %w; %s", err, installHint)
	}
	return path, nil
}

// Classpath returns a value for java's -cp flag that holds the broker of
// [DefaultVersion], Kafka's tools, Kafka Streams with its test utilities,
// slf4j-simple and the PostgreSQL JDBC driver. The first call on a machine
// fetches them through Maven into the user's cache directory.
func Classpath(ctx context.Context) (string, error) {
	return classpath(ctx, DefaultVersion)
}

func classpath(ctx context.Context, version string) (string, error) {
	return jars(ctx, "kafka-"+version, pom, "-Dkafka.version="+version)
}

// Jars is [Classpath] for the dependencies of another Maven project.
func Jars(ctx context.Context, name string, pom []byte) (string, error) { return jars(ctx, name, pom) }

func jars(ctx context.Context, name string, pom []byte, flags ...string) (string, error) {
	cache, err := os.UserCacheDir()
	if err == nil {
		sum := sha256.Sum256(pom)
		cache = filepath.Join(cache, "penstock", fmt.Sprintf("%s-%x", name, sum[:4]))
		err = fetchOnce(ctx, pom, flags, cache)
	}
	if err != nil {
		return "", fmt.Errorf("fetch the jars of %s: %w", name, err)
	}
	return filepath.Join(cache, "*"), nil
}

// fetchOnce fills dir with jars, unless it exists. It appears whole or not at all.
func fetchOnce(ctx context.Context, pom []byte, flags []string, dir string) error {
	if exists(dir) {
		return nil
	}
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	// One lock for all versions: Maven's own repository is not safe for two writers.
	lock, err := lockFile(ctx, filepath.Join(parent, "maven.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if exists(dir) {
		return nil
	}

	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("%w; %s", err, installHint)
	}
	work, err := os.MkdirTemp(parent, "fetch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o644); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, mvn, "--quiet", "--batch-mode", "--update-snapshots", // the last retries what once failed
		"dependency:copy-dependencies", "-DoutputDirectory=lib")
	cmd.Args, cmd.Dir = append(cmd.Args, flags...), work
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, out)
	}
	return os.Rename(filepath.Join(work, "lib"), dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lockFile waits for an exclusive lock, which lasts until the file is closed
// or the process dies.
func lockFile(ctx context.Context, path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(100 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
}
