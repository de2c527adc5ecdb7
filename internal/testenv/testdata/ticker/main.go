// Ticker prints a dot every millisecond, and exits with code 3 on SIGTERM.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	for {
		select {
		case <-terminated:
			os.Exit(3)
		case <-time.After(time.Millisecond):
			fmt.Print(".")
		}
	}
}
