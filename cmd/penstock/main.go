// Penstock inspects and repairs an app from outside, knowing it only through the
// plan that it has stored. docs/cli.md is its manual.
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-go/penstock/internal/cmdline"
)

func main() { os.Exit(run(cmdline.Context(), os.Args[1:], os.Getenv, os.Stdout, os.Stderr)) }

// tool is one run of the program.
type tool struct {
	connection
	out      *printer
	progress *progress
}

// run returns the exit code.
func run(ctx context.Context, args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	t := &tool{getenv: getenv, progress: showProgress(stderr, progressEvery)}
	t.out = newPrinter(beside{t.progress, stdout})
	root := &cobra.Command{
		Use:          "penstock",
		Short:        "Inspect and repair Penstock apps",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().BoolVar(&t.out.json, "json", false, "print JSON, an object on each line")
	root.AddCommand(t.dev(), t.status(), t.reset(), t.skip(), t.deadLetters(), t.state())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	t.progress.stop()
	if flushed := t.out.flush(); err == nil {
		err = flushed
	}
	if err != nil {
		fmt.Fprintln(stderr, "penstock:", lines(cmdline.Redact(err), "penstock: "))
		return 1
	}
	return 0
}
