package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func TestCompletionsAreCurrent(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, run([]string{"completions", dir}))
	for _, name := range []string{"thr.bash", "_thr", "thr.fish", "thr.ps1"} {
		assert.True(t, read(t, dir, name) == read(t, "../../completions", name), "%s is stale; run go generate", name)
	}
}

func TestManualHoldsTheHelp(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, run([]string{"man", dir}))
	assert.Contains(t, read(t, dir, "thr.1"), "90k tokens/1m")
	assert.Contains(t, read(t, dir, "thr-exec.1"), `\-\-resume FILE\fP`)
}
