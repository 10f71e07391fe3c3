package fetch

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
)

// shortestSecret is the length below which hiding a word would spoil other text.
const shortestSecret = 4

// credentials returns the words of the request's user part and headers that may be secret.
func (r *request) credentials() []string {
	password, _ := r.address.url().User.Password()
	words := strings.Fields(password)
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		if !slices.Contains(plainHeaders, name) {
			words = append(words, strings.Fields(strings.Join(r.header[name], " "))...)
		}
	}
	return words
}

// flagSecrets are the credentials that are written in --to and -d.
type flagSecrets struct {
	values []string
	// inURL hides them where --to put them, and nowhere else.
	inURL *strings.Replacer
}

func findSecrets(to address, data *string) (s flagSecrets) {
	var places []string
	if to != "" {
		note := func(before, value string) {
			if text.Mask(before+value) != before+value {
				s.values, places = append(s.values, value), append(places, before+value, before+"…")
			}
		}
		// A part with a mark is the item's own. In a path its braces are escaped.
		for segment := range strings.SplitSeq(to.parts().path, "/") {
			if !strings.Contains(segment, "%7B") {
				note("/", segment)
			}
		}
		for pair := range strings.SplitSeq(to.parts().pairs(), "&") {
			if name, value, _ := strings.Cut(pair, "="); !strings.Contains(value, "{") {
				note(name+"=", value)
			}
		}
	}
	if data != nil {
		s.values = append(s.values, text.Secrets((*data)[:min(len(*data), maxErrorBody)])...)
	}
	s.inURL = strings.NewReplacer(places...)
	return s
}

// secretValues returns the item's values that fill a header with a credential.
func (set *headerSet) secretValues(it *item.Item) (values []string) {
	for _, m := range set.marked {
		if text.IsSecretName(m.name) {
			values = append(values, m.template.Values(it)...)
		}
	}
	return values
}

// hide replaces the secrets that a server quotes back, however it escapes them.
func hide(said string, secrets []string) string {
	for _, secret := range secrets {
		if secret = unescape(secret); len(secret) < shortestSecret {
			continue
		}
		var out strings.Builder
		kept := 0
		for at := 0; at < len(said); at++ {
			if n := spelledAt(said[at:], secret); n > 0 {
				out.WriteString(said[kept:at] + "…")
				kept, at = at+n, at+n-1
			}
		}
		said = out.String() + said[kept:]
	}
	return said
}

// spelledAt returns the length of secret at the start of said, where a URL or JSON
// may have escaped its bytes, or 0.
func spelledAt(said, secret string) (n int) {
	for _, want := range []byte(secret) {
		is := func(c byte) bool { return c == want || c == ' ' && want == '+' || c == '+' && want == ' ' }
		switch rest := said[n:]; {
		case len(rest) >= 3 && rest[0] == '%' && len(unescape(rest[:3])) == 1 && is(unescape(rest[:3])[0]):
			n += 3
		case len(rest) >= 2 && rest[0] == '\\' && rest[1] == want:
			n += 2
		case rest != "" && is(rest[0]):
			n++
		default:
			return 0
		}
	}
	return n
}

// appendPublic adds a JSON value to out, with "…" for each part that is one of the secrets.
func appendPublic(out []byte, value gjson.Result, secrets []string) []byte {
	switch content := value.String(); {
	case len(content) >= shortestSecret && slices.Contains(secrets, content):
		return append(out, `"…"`...)
	case len(secrets) == 0 || value.Type != gjson.JSON:
		return append(out, value.Raw...)
	}
	out = append(out, value.Raw[0])
	start := len(out)
	for name, member := range value.All() {
		if len(out) > start {
			out = append(out, ',')
		}
		if value.IsObject() {
			out = append(append(out, name.Raw...), ':')
		}
		out = appendPublic(out, member, secrets)
	}
	return append(out, value.Raw[len(value.Raw)-1])
}
