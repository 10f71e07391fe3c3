package cmd

import (
	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
)

func newSimulate(*console.Console) *cobra.Command { return &cobra.Command{Use: "simulate"} }
