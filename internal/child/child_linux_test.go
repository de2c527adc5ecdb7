package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestDiesWithItsParent(t *testing.T) {
	const parentVar = "PENSTOCK_TEST_PARENT"
	if os.Getenv(parentVar) != "" {
		cmd := exec.Command("sleep", "120")
		cmd.Stdout = os.Stdout
		p, err := Start(cmd, syscall.SIGKILL)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println("started")
		t.Fatal(p.Wait())
	}

	// The pipe ends when both the parent and its child are gone.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := exec.Command(os.Args[0], "-test.run=^TestDiesWithItsParent$")
	cmd.Env, cmd.Stdout = append(os.Environ(), parentVar+"=1"), w
	parent, err := Start(cmd, syscall.SIGKILL)
	w.Close()
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()
	if err := r.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(r).ReadString('\n'); line != "started\n" {
		t.Fatalf("the parent said %q, %v", line, err)
	}
	parent.Kill()
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
