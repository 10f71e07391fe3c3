package item

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/throttle/httplimit"
)

// SelectorHelp lists the selectors.
const SelectorHelp = "host, path, line, field:N, json:a.b, re:PATTERN or size[/N]"

// A Selector picks a part out of an item.
type Selector struct {
	text string
	pick func(item string) (string, bool)
	// divisor is set for size, which is a number without being parsed.
	divisor int64
	// OfURL means that it reads a URL, where the item is a request.
	OfURL bool
}

// ParseSelector reads one of the forms in SelectorHelp.
func ParseSelector(text string) (*Selector, error) {
	s := &Selector{text: text}
	kind, argument, _ := strings.Cut(text, ":")
	kind, divisor, divided := strings.Cut(strings.ToLower(strings.TrimSpace(kind)), "/")
	switch {
	case kind == "size" && argument == "":
		s.divisor = 1
		if divided {
			if s.divisor, _ = strconv.ParseInt(divisor, 10, 64); s.divisor <= 0 {
				return nil, fmt.Errorf("selector %q needs a whole number above zero, as in size/4", text)
			}
		}
		s.pick = func(item string) (string, bool) { return strconv.FormatInt(s.size(item), 10), true }
	case divided:
	case kind == "host" && argument == "":
		s.pick, s.OfURL = hostOf, true
	case kind == "path" && argument == "":
		s.pick, s.OfURL = pathOf, true
	case kind == "line" && argument == "":
		s.pick = func(item string) (string, bool) { return strings.TrimRight(item, "\r\n\x00"), true }
	case kind == "field":
		n, _ := strconv.Atoi(strings.TrimSpace(argument))
		if n < 1 {
			return nil, fmt.Errorf("selector %q needs a field number from 1, as in field:2", text)
		}
		s.pick = func(item string) (string, bool) { return field(item, n) }
	case kind == "json" && strings.Trim(argument, ".") != "":
		path := strings.TrimPrefix(argument, ".")
		s.pick = func(item string) (string, bool) { return jsonValue(item, path) }
	case kind == "re" && argument != "":
		pattern, err := regexp.Compile(argument)
		if err != nil {
			return nil, fmt.Errorf("selector %q: %w", text, err)
		}
		s.pick = func(item string) (string, bool) { return match(pattern, item) }
	}
	if s.pick == nil {
		return nil, fmt.Errorf("unknown selector %q; use %s", text, SelectorHelp)
	}
	return s, nil
}

func (s *Selector) String() string { return s.text }

// OfBody reports whether the selector reads the body, where the item is a request.
func (s *Selector) OfBody() bool {
	return s.divisor > 0 || strings.HasPrefix(strings.ToLower(s.text), "json:")
}

// Pick returns the part, and whether the item has it.
func (s *Selector) Pick(item string) (string, bool) { return s.pick(item) }

func (s *Selector) size(item string) int64 { return (int64(len(item)) + s.divisor - 1) / s.divisor }

// content is a raw line without what surrounds its text.
func content(item string) string {
	return strings.TrimRight(strings.TrimPrefix(item, "\uFEFF"), "\r\n\x00")
}

func field(item string, n int) (string, bool) {
	for word := range strings.FieldsSeq(content(item)) {
		if n--; n == 0 {
			return word, true
		}
	}
	return "", false
}

func jsonValue(item, path string) (string, bool) {
	switch value := gjson.Get(content(item), path); value.Type {
	case gjson.Null:
		return "", false
	case gjson.String:
		return value.Str, true
	default:
		return value.Raw, true
	}
}

// match returns the first group, or without one the whole match.
func match(pattern *regexp.Regexp, item string) (string, bool) {
	groups := pattern.FindStringSubmatch(content(item))
	if groups == nil {
		return "", false
	}
	return groups[min(1, len(groups)-1)], true
}

// locate finds the host and the path in a URL, a JSON request, a line of an
// access log, or a line with a URL in it.
func locate(item string) (host, path string) {
	if item = strings.TrimSpace(content(item)); strings.HasPrefix(item, "{") {
		item, _ = jsonValue(item, "url")
	}
	word, _ := field(item, 1)
	if _, request, isLog := strings.Cut(item, `] "`); isLog && !strings.Contains(word, "://") {
		path, _ = field(request, 2)
		return word, path
	}
	before, rest, hasScheme := strings.Cut(item, "://")
	if hasScheme {
		word, _ = field(rest, 1)
		word = strings.TrimRight(word, `"',>)`)
	}
	end := strings.IndexAny(word+"/", "/?#")
	u := url.URL{Host: word[strings.LastIndexByte(word[:end], '@')+1 : end]}
	if strings.HasSuffix(strings.ToLower(before), "https") {
		u.Scheme = "https"
	}
	return httplimit.HostOf(&u), word[end:]
}

func hostOf(item string) (string, bool) {
	host, _ := locate(item)
	return host, host != ""
}

func pathOf(item string) (string, bool) {
	host, path := locate(item)
	if path = path[:strings.IndexAny(path+"?", "?#")]; path == "" {
		return "/", host != ""
	}
	return path, true
}

// Subject returns what names an item in a message: for a JSON request its URL,
// since its headers and body may hold credentials.
func Subject(item string) string {
	if item = content(item); strings.HasPrefix(item, "{") {
		if address, found := jsonValue(item, "url"); found {
			return address
		}
	}
	return item
}
