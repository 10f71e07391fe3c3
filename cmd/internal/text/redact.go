package text

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// hidden stands for a value that is not shown.
const hidden = "…"

// shortestKnown is the length below which hiding a known secret would spoil other text.
const shortestKnown = 4

// Pattern compiles a regular expression on first use, which most runs never reach.
func Pattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var secretName = Pattern(`(?:auth(?:oriz\w*|entic\w*|[_-]?code|_\w+)?|bearer|cookie|pass(?:w\w*|phrase|code)?|pwd|secret|token|key|` +
	`sig|signature|session(?:_?id)?|credentials?|app_?id|jwt|(?:^|[_-]|^5b)(?:pw|pin|otp))$`)

// stems has a part of every secret name. Looking for them is far quicker than any pattern.
var stems = strings.Fields("auth bearer cookie pass pw secret token key sig session credential app jwt pin otp")

func hasStem(s string) bool {
	lower := strings.ToLower(s)
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(lower, stem) })
}

// IsSecretName reports whether a parameter, field, header or option of this name holds a credential.
func IsSecretName(name string) bool {
	return hasStem(name) && secretName().MatchString(strings.ToLower(name))
}

// forms are the ways in which text holds a secret. A lead's group, if it has one, must
// be a secret name. The secret is then the last group that matches right after the lead.
var forms = []struct{ lead, value func() *regexp.Regexp }{
	// A URL's user part, where the password may hold a slash, and the same with no scheme.
	{Pattern(`://`), Pattern(`^([^\s"/?]+|[^\s"/:\[]*:\d*[^\s"/\d][^\s":]*)@`)},
	{Pattern(`^`), Pattern(`^([^\s/@":]+:[^\s"/]*)@`)},
	// A query, a form, a header, JSON or YAML. The first choice passes over a host and its port.
	{
		Pattern(`//(?:…@)?[\w.:-]*()|([\w-]+)(?:\]|%5D|\\?["'])?[ \t]*[:=][ \t]*`),
		Pattern(`^(?:\\"([^"\\]+)|"((?:[^"\\]|\\.)+)|'([^']+)|(\[[^\]]*\]?)|([^"&\r\n]*[^"&\s,}\\]))`),
	},
	{Pattern(`[Bb]earer +`), Pattern(`^([\w.~+/=-]+)`)},
	// A part of a multipart body, and an XML element.
	{Pattern(`name="([\w-]+)"\r?\n(?:[\w-]+:.*\n)*\r?\n`), Pattern(`^([^\r\n]+)`)},
	{Pattern(`<(?:\w+:)?([\w-]+)(?:\s[^<>]*)?>`), Pattern(`^([^<]+)`)},
}

// lastGroup returns the last group that took part in a match, or else the whole match.
func lastGroup(match []int) (start, end int) {
	for match[len(match)-1] < 0 {
		match = match[:len(match)-2]
	}
	return match[len(match)-2], match[len(match)-1]
}

// extract returns s with its secrets hidden, and the secrets.
func extract(s string) (public string, secrets []string) {
	if !hasStem(s) && !strings.Contains(s, "@") {
		return s, nil // every form needs a secret name or a user part
	}
	for _, form := range forms {
		var out strings.Builder
		copied := 0
		for _, lead := range form.lead().FindAllStringSubmatchIndex(s, -1) {
			start, end := lastGroup(lead)
			if lead[0] < copied || len(lead) > 2 && !IsSecretName(s[start:end]) {
				continue
			}
			if value := form.value().FindStringSubmatchIndex(s[lead[1]:]); value != nil {
				start, end = lastGroup(value)
				out.WriteString(s[copied:lead[1]+start] + hidden)
				copied = lead[1] + end
				secrets = append(secrets, s[lead[1]+start:copied])
			}
		}
		s = out.String() + s[copied:]
	}
	return s, secrets
}

// Secrets returns the values that Mask would hide in s.
func Secrets(s string) []string {
	_, secrets := extract(s)
	return secrets
}

// Mask hides what is known to be secret: a URL's user part, values with a secret
// name, and the known values, also as a URL or JSON escapes them. It is for records,
// where ids must stay whole.
func Mask(s string, known ...string) string {
	for _, secret := range known {
		decoded, _ := url.QueryUnescape(secret) // empty if it was not encoded
		for _, spelling := range []string{
			secret, url.QueryEscape(secret), url.PathEscape(secret), strings.ReplaceAll(secret, "/", `\/`), decoded, url.QueryEscape(decoded),
		} {
			if len(spelling) >= shortestKnown {
				s = strings.ReplaceAll(s, spelling, hidden)
			}
		}
	}
	s, _ = extract(s)
	return s
}

// MaskJSON is Mask for a JSON value, which stays valid and keeps its layout.
func MaskJSON(value string, known ...string) string {
	var out strings.Builder
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return out.String() + Mask(value[start:], known...)
		}
		raw, rest := value[start:decoder.InputOffset()], value[decoder.InputOffset():]
		content, _ := token.(string)
		if strings.HasPrefix(strings.TrimLeft(rest, " \t\r\n"), ":") {
			if IsSecretName(content) {
				_ = decoder.Decode(new(json.RawMessage)) // passes over the value; the next Token reports a fault
				raw += `:"` + hidden + `"`
			}
		} else if masked := Mask(content, known...); masked != content {
			quoted, _ := json.Marshal(masked)
			raw = raw[:strings.IndexByte(raw, '"')] + string(quoted)
		}
		out.WriteString(raw)
	}
}

// longRun matches what may be a token. Base64 holds slashes, as a path does, so it
// is known by its padding, or as a whole text with many capitals.
var longRun = Pattern(`^(?:[a-z\d+/]*[A-Z]){7}[A-Za-z\d+/]*$|[A-Za-z\d+/]{20,}=+$|[\w+-]{20,}`)

// Redact is Mask for messages. It also shortens each unbroken run of 20 or more token characters.
func Redact(s string, known ...string) string {
	return longRun().ReplaceAllStringFunc(Mask(s, known...), func(run string) string {
		if len(run) < 20 || joinedWords().MatchString(run) {
			return run
		}
		return run[:4] + hidden
	})
}

// joinedWords matches a name that dashes, underscores or capitals break into words and small numbers.
var joinedWords = Pattern(`^(?:` + word + `[_-])*` + word + `$`)

const word = `(?:[a-z]{0,14}(?:[A-Z][a-z]{2,14})*|[A-Z]{1,14}|\d{1,8}|[a-z\d]{1,3})`

// Label returns a key as it may be stored and shown. A key that may hold a credential
// is cut where that starts, and ends in a hash, so that labels differ as their keys do.
func Label(key string) string {
	redacted := Redact(key)
	if redacted == key {
		return key
	}
	start, _, _ := strings.Cut(redacted, hidden)
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s…%x", start, sum[:4])
}

// Command writes a command line for a message, redacted and quoted for a shell.
func Command(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		option, _, joined := strings.Cut(arg, "=")
		switch {
		case i > 0 && takesSecret(argv[i-1], arg):
			arg = hidden
		case joined && takesSecret(option, arg[len(option):]):
			arg = option + "=" + hidden
		case len(arg) > 2 && takesSecret(arg[:2], arg[2:]):
			arg = arg[:2] + hidden
		}
		words[i] = Quote(Redact(arg))
	}
	return strings.Join(words, " ")
}

// takesSecret knows long options with a secret name, and curl's for a user or a cookie.
func takesSecret(option, value string) bool {
	switch option {
	case "-u", "-U", "-b", "--user", "--proxy-user":
		return strings.ContainsAny(value, ":=")
	}
	return strings.HasPrefix(option, "--") && IsSecretName(option[2:]) && !strings.HasPrefix(value, "--")
}
