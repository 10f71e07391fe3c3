package help

import (
	"io"
	"strings"
)

// After the -- of exec or proxy comes a command line of its own, which each shell
// already knows how to complete. These pieces hand it over.
const (
	bashCommand = `    local i
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- && " ${COMP_WORDS[*]:1:i} " =~ \ (exec|proxy)\  ]] && declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
            return
        fi
    done
`
	zshCommand = `    local dash=${words[(i)--]}
    if (( dash < CURRENT && ${words[(i)(exec|proxy)]} < dash )); then
        shift $dash words
        (( CURRENT -= dash ))
        _normal
        return
    fi
`
	fishCommand = `function __thr_has_command
    __fish_seen_subcommand_from exec proxy; and contains -- -- (commandline -opc)
end

function __thr_complete_command
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    complete --do-complete (string join -- ' ' (string escape -- $words) (commandline -ct | string collect -a))
end

complete -c thr -n __thr_has_command -f -a '(__thr_complete_command)'
`
)

var handOver = strings.NewReplacer(
	"__start_thr()\n{\n", "__start_thr()\n{\n"+bashCommand,
	"\n_thr()\n{\n", "\n_thr()\n{\n"+zshCommand,
	"complete -c thr -e\n", "complete -c thr -e\n\n"+fishCommand,
	"function __thr_prepare_completions\n", "function __thr_prepare_completions\n    __thr_has_command; and return 1\n",
)

// CompleteCommands adds those pieces to the completion scripts that are written to out.
// Cobra writes each script in one call.
func CompleteCommands(out io.Writer) io.Writer { return patcher{out} }

type patcher struct{ out io.Writer }

func (p patcher) Write(script []byte) (int, error) {
	_, err := handOver.WriteString(p.out, string(script))
	return len(script), err
}
