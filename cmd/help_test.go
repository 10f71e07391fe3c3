package cmd_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd"
)

func TestHelpFitsAndIsComplete(t *testing.T) {
	t.Parallel()
	root := cmd.NewRoot()
	for _, command := range append(root.Commands(), root) {
		help := func(flag string) string {
			out, err := exec.Command("thr", append(strings.Fields(command.CommandPath())[1:], flag)...).Output()
			require.NoError(t, err)
			for line := range strings.Lines(string(out)) {
				assert.LessOrEqual(t, utf8.RuneCountInString(line), 81, line)
			}
			return string(out)
		}
		assert.LessOrEqual(t, strings.Count(help("-h"), "\n"), 35, command.Name())
		full := help("--help")
		command.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				assert.Regexp(t, `(?m)^  (-\w,|   ) --`+f.Name+`\b`, full, command.Name())
			}
		})
	}
}

func TestCompletionsAreCurrent(t *testing.T) {
	t.Parallel()
	for shell, name := range map[string]string{"bash": "thr.bash", "zsh": "_thr", "fish": "thr.fish", "powershell": "thr.ps1"} {
		script, err := exec.Command("thr", "completion", shell).Output()
		require.NoError(t, err)
		saved, err := os.ReadFile("../completions/" + name)
		require.NoError(t, err)
		assert.True(t, string(script) == string(saved), "%s is stale; run go generate", name)
	}
}
