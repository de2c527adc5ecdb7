package sweep

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/internal/testenv"
)

// The library holds none of these mistakes. They go into copies of its files, from
// which this package's tests are built once more. breakageVar says which is made.
const breakageVar = "PENSTOCK_TEST_BREAKAGE"

// A patch changes whichever file of a package has the anchor, which must occur
// once. In its text, ANCHOR stands for that, and BROKEN is true if the breakage is on.
type patch struct {
	pkg, anchor, text string
	// declarations are added to the package, and may use package sync.
	declarations string
}

// After a failed commit, a task reads on from where it had come to.
var noRewind = []patch{
	{"internal/engine", "o.line.Close()", "ANCHOR; if BROKEN && o.task != nil { readUpTo.Store(o.runner, o.task.Position(0)) }", "var readUpTo sync.Map"},
	{"internal/engine", "config.Committed = r.checkpoint()", "if at, ok := readUpTo.Load(r); ok { config.Inputs[0].Start = at.(int64) }; ANCHOR", ""},
}

// After a failed commit, a task goes back to where that began, without asking.
var unknownIsAborted = []patch{
	{"txn", "c.abandon(ctx, err)", "ANCHOR; if BROKEN { before.Store(keyOf(epochs[0].Task), epochs[0].From.Inputs) }", "var before sync.Map"},
	{"txn", "inputs, err := c.Read(ctx, t)", "ANCHOR; if was, ok := before.LoadAndDelete(keyOf(t)); ok { inputs = was.([]checkpoint.Position) }", ""},
}

// Changes reach the local database at the seal.
var localStateFirst = []patch{{"internal/engine", "o.line.Submit(", `for _, c := range sealed.Changes {
	if store := o.stores[c.Store]; BROKEN {
		_ = o.db.Apply(statedb.Update{Store: store, Batches: c.Batches, Mark: store.Mark()})
	}
}
ANCHOR`, ""}}

// A transaction leaves out the offsets that have not moved.
var onlyMovedOffsets = []patch{
	{"txn", "o := kmsg.NewTxnOffsetCommitRequestTopicPartition()", "if BROKEN && e.From.Inputs[0].Next == input.Next { continue }; ANCHOR", ""},
}

// The offsets in PostgreSQL are updated whatever their owner and value.
var unconditionalUpdate = []patch{
	{"checkpoint/postgres", "owner = $4 AND coalesce(next_offset, -1) = $5 AND meta = $6", "(ANCHOR OR ` + fmt.Sprint(BROKEN) + `)", ""},
}

// A partition that was paused when its task went is still paused when it returns. The patch
// goes by the queue, since a task that closes first leaves room, which ends the pause for a moment.
var pauseKept = []patch{
	{"internal/fetch", "c.closed, c.queue,", "if BROKEN && c.queued > 0 { stillPaused.Store(c.topic.Name, true) }; ANCHOR", "var stillPaused sync.Map"},
	{"internal/fetch", "func (c *Cursor) wants() bool {", "ANCHOR\nif _, paused := stillPaused.Load(c.topic.Name); paused { return false }", ""},
}

// overlay writes the patched files, and returns the path of their list for the go command.
func overlay(dir string) (string, error) {
	files := map[string]string{}
	for name, b := range breakages {
		for i, p := range b.patches {
			pkg, err := filepath.Abs(filepath.Join("..", "..", p.pkg))
			if err != nil {
				return "", err
			}
			flag := fmt.Sprintf("broken_%s_%d", strings.ReplaceAll(name, "-", "_"), i)
			if err := p.apply(files, pkg, flag); err != nil {
				return "", fmt.Errorf("the patch for %s no longer applies: %w", name, err)
			}
			files[filepath.Join(pkg, flag+"_patch.go")] = fmt.Sprintf("package %s\nimport (\"os\"; \"sync\")\nvar _ sync.Map\nvar %s = os.Getenv(%q) == %q\n%s\n",
				filepath.Base(pkg), flag, breakageVar, name, p.declarations)
		}
	}
	copies := map[string]string{}
	for path, text := range files {
		copies[path] = filepath.Join(dir, fmt.Sprint(len(copies), ".go"))
		if err := os.WriteFile(copies[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	list, err := json.Marshal(map[string]map[string]string{"Replace": copies})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "overlay.json"), os.WriteFile(filepath.Join(dir, "overlay.json"), list, 0o600)
}

// apply adds to the patched texts, by their files' paths.
func (p patch) apply(files map[string]string, pkg, flag string) error {
	paths, _ := filepath.Glob(filepath.Join(pkg, "*.go"))
	found := 0
	for _, path := range paths {
		text, patched := files[path]
		if !patched {
			original, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			text = string(original)
		}
		if n := strings.Count(text, p.anchor); n > 0 && !strings.HasSuffix(path, "_test.go") {
			files[path] = strings.Replace(text, p.anchor, strings.NewReplacer("ANCHOR", p.anchor, "BROKEN", flag).Replace(p.text), 1)
			found += n
		}
	}
	if found != 1 {
		return fmt.Errorf("package %s has %q %d times", p.pkg, p.anchor, found)
	}
	return nil
}

// buildPatched returns a function that builds the patched tests when it is first called.
func buildPatched(t *testing.T) func(*testing.T) string {
	dir := t.TempDir()
	program := filepath.Join(dir, "patched.test")
	build := sync.OnceValue(func() error {
		list, err := overlay(dir)
		if err != nil {
			return err
		}
		args := append([]string{"test", "-c", "-vet=off", "-overlay", list, "-o", program}, testenv.RaceFlags()...)
		if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("the patches no longer compile: %w\n%s", err, out)
		}
		return nil
	})
	return func(t *testing.T) string {
		if err := build(); err != nil {
			t.Fatal(err)
		}
		return program
	}
}

func runPatched(t *testing.T, program, breakage string) {
	const test = "TestBreakagesAreCaught"
	cmd := exec.CommandContext(t.Context(), program, "-test.v", "-test.timeout=5m", "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), breakageVar+"="+breakage, "GORACE=atexit_sleep_ms=0")
	switch out, err := cmd.CombinedOutput(); {
	case err == nil && strings.Contains(string(out), "--- SKIP: "+test):
		t.Skipf("%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS: "+test):
		t.Errorf("the patched program: %v\n%s", err, out)
	}
}
