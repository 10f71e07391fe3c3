// Command thr keeps pipelines, loops and cron jobs inside rate limits.
package main

import (
	"os"

	"github.com/thr/thr/cmd"
)

//go:generate go run ./cmd/thrgen completions completions

func main() { os.Exit(cmd.Main(os.Args[1:])) }
