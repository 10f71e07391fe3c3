package process

import (
	"slices"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
)

// Describe writes a command as a shell would read it, without what may be a credential.
func Describe(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = Quote(hideSecrets(argv[max(i-1, 0)], arg))
	}
	return strings.Join(words, " ")
}

// Quote writes one word as a shell would read it.
func Quote(word string) string {
	word = text.Printable(word)
	if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%") != "" {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}

// takesSecret knows curl's options, and long ones with telling names.
func takesSecret(option string) bool {
	name, isLong := strings.CutPrefix(option, "--")
	return slices.Contains([]string{"-u", "-U", "-b", "--user", "--proxy-user", "--oauth2-bearer"}, option) || isLong && text.IsSecretName(name)
}

func hideSecrets(previous, arg string) string {
	option, _, hasValue := strings.Cut(arg, "=")
	switch {
	case takesSecret(previous) && !strings.HasPrefix(arg, "-") && (len(previous) > 2 || strings.ContainsAny(arg, ":=")):
		return "…"
	case hasValue && strings.HasPrefix(arg, "--") && takesSecret(option):
		return option + "=…"
	case len(arg) > 2 && takesSecret(arg[:2]) && strings.ContainsAny(arg, ":="):
		return arg[:2] + "…"
	case !strings.Contains(arg, "://") || strings.ContainsAny(arg, "@ "):
		arg = text.Redact(arg) // a plain URL keeps its harmless values, so that they can be checked
	}
	return text.Mask(arg)
}
