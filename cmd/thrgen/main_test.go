package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func TestManualHoldsTheHelp(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, writeManual(cmd.NewRoot(), dir))
	assert.Contains(t, read(t, dir, "thr.1"), "90k tokens/1m")
	assert.Contains(t, read(t, dir, "thr-exec.1"), `\-\-resume FILE\fP`)
}
