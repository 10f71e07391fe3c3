// Command thr keeps pipelines, loops and cron jobs inside rate limits.
package main

import (
	"os"

	"github.com/thr/thr/cmd"
)

//go:generate sh -c "go run . completion bash > completions/thr.bash"
//go:generate sh -c "go run . completion zsh > completions/_thr"
//go:generate sh -c "go run . completion fish > completions/thr.fish"
//go:generate sh -c "go run . completion powershell > completions/thr.ps1"

func main() { os.Exit(cmd.Main(os.Args[1:])) }
