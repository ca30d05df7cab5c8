// Command trainspec tests model training with a few lines of HCL.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/trainspec/trainspec/cmd/trainspec/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets the reports be written. A second one ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, cli.Env{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, LookupEnv: os.LookupEnv}))
}
