package process

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
)

func TestMarksInCodeAreRefused(t *testing.T) {
	// Arguments are separated by "|".
	for _, command := range []string{
		"sh|-c|echo {}", "sh|-c", "/bin/bash|-lc|echo {json:id}", "sudo|bash|-euo|pipefail|-c|echo {}", "bash|-c|--|echo {}",
		"bash|--rcfile|/dev/null|-c|echo {}", "bash|-co|pipefail|echo {}", "python3.12|-cprint({})", "python|-W|ignore|-c|print({})",
		"perl|-I|lib|-e|print {}", "perl|-e|1;|-e|print {}", "perl|-eprint {}", "perl|-lne|print {}", "node|--eval=f({})",
		"flock|lock|-c|echo {}", "su|me|-c|echo {}", `env|-S|sh -c "echo {}"`, "awk|-F|,|BEGIN{print {}}", "pwsh|-Command|echo|{}", "cmd|/c|echo",
		"docker|exec|c|sh|-c|echo {}", "timeout|5|awk|BEGIN{print {}}", "bash|-m|-c|echo {}", "perl|-le|print {}", "ruby|-r|json|-e|p {}",
		`awk|-vfmt=csv|BEGIN{print "{}"}`, `awk|-W|interactive|BEGIN{print "{}"}`, `nawk|BEGIN{print "{}"}`, `xargs|awk|BEGIN{print "{}"}`,
		"xargs|awk|{}", `unheard-of|awk|BEGIN{print "{}"}`, "gawk|-f|lib.awk|-e|BEGIN{f({})}", "gawk|--lint|BEGIN{f({})}",
		"gawk|-W|source=BEGIN{f({})}", "awk|-F,", "jq|{}", "jq|-r|.{json:a}", "jq|--arg|a|b|--raw-output|{}", "jq|-c", "cmd|/d|/s|/c|echo|{}",
		"cmd|/v:on|/c|echo %thr_item%|x", "pwsh|-NoProfile|-ExecutionPolicy|Bypass|-c|{}", "sh|-c|-x; {}", "php|-r|{}", "deno|eval|{}", "node|-pe|{}",
	} {
		_, err := ParseTemplate(strings.Split(command, "|"), item.Marks{Whole: "{}"}, true)
		assert.ErrorContains(t, err, "run as code", command)
	}
	for _, command := range []string{
		`sh|-c|echo "$1"|sh|{}`, `sh|-c|echo "$THR_ITEM"`, "sh|job.sh|-c|{}", "python|-u|template.go|-c|{}", "python|-m|tool|-c|{}",
		"perl|-e|print @ARGV|{}", "awk|-v|x={}|{print x}", "awk|{print}", "awk|-f|p.awk|{}", "grep|-c|{}", "env|A={}|curl|-S|{}", "flock|lock|wc|-c|{}",
		"env|-i|curl|-sS|{}", "jq|-r|.name|{}", "jq|--raw-output|.a", "jq|-n|--arg|id|{}|$id", "jq|-f|p.jq|{}", "awk|-F,|{print $1}|{}", "sh|{}",
		"go|run|./cmd|-c|{}", "docker|run|--name|node|-p|{}:80|image", "docker|exec|c|python3|-u|/app/x.py|-c|{}",
		"pwsh|-File|s.ps1|-c|{}", "awk|--file=f.awk|{}",
	} {
		_, err := ParseTemplate(strings.Split(command, "|"), item.Marks{Whole: "{}"}, true)
		assert.NoError(t, err, command)
	}
}

func TestDefaultNames(t *testing.T) {
	for command, want := range map[string]string{
		"/usr/bin/curl -s x": "curl", "python3 -u ./template.go 7": "template.go", "python -m tool template.go": "tool",
		"sh -c true template.go": "sh", "timeout 3 env A=1 go version": "go",
		"python3 -um json.tool template.go": "json.tool", "python3 -mjson.tool template.go": "json.tool", "python3 - template.go": "python3",
		"python3 -W ignore template.go jobs.go": "template.go", "ruby -S rake template.go": "ruby", "bash -s template.go": "bash",
		"deno run --allow-net template.go jobs.go": "template.go", "awk -f template.go jobs.go": "template.go",
	} {
		assert.Equal(t, want, Name(strings.Fields(command)), command)
	}
}

func TestAnItemAddsNoSyntaxToARemoteShell(t *testing.T) {
	for command, passes := range map[string]map[string]bool{
		"ssh|{}|uptime; date": {"me@host-1": true},
		"ssh|h|rm /x/{}":      {"a.txt": true, "a; reboot": false, "a b": false, "$(id)": false},
		"ssh|h|rm '{}'":       {"a b": true, "a'; reboot; '": false},
		"timeout|5|ssh|h|rm":  {"a": true, "*": false},
		"echo|ssh|{}":         {"a; b": true},
	} {
		template, err := ParseTemplate(strings.Split(command, "|"), item.Marks{Whole: "{}"}, true)
		require.NoError(t, err)
		for text, want := range passes {
			_, err := template.Fill(&item.Item{Text: text})
			assert.Equal(t, want, err == nil, "%s with %s", command, text)
		}
	}
}
