package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	whatwg "github.com/nlnwa/whatwg-url/url"

	"github.com/thr/thr/throttle/httplimit"
)

// An address is an http or https URL as a browser would send it, without a fragment.
type address string

var errNotURL = errors.New("not a URL that starts with http:// or https://")

// resolve reads text, which may be relative to base if that is set. Its errors
// never quote either.
func resolve(base address, text string) (address, error) {
	text = escapeBadBytes(text)
	u, err := whatwg.ParseRef(string(base), text)
	switch {
	case err != nil && strings.Contains(text, "://"):
		return "", errors.New("not a valid URL")
	case err != nil || u.Scheme() != "http" && u.Scheme() != "https":
		return "", errNotURL
	}
	return address(u.Href(true)), nil
}

// isPlainPath reports whether a path and query are already as a browser would send
// them. Parsing would cost a tenth of a request to a nearby server.
func isPlainPath(rest string) bool {
	for _, c := range []byte(rest) {
		plain := 'a' <= c && c <= 'z' || '%' <= c && c <= ';' && c != '\'' || '?' <= c && c <= 'Z' || c == '=' || c == '_' || c == '~'
		if !plain {
			return false
		}
	}
	return strings.HasPrefix(rest, "/") && !strings.Contains(rest, "/.") && !strings.Contains(rest, "/%2")
}

// A resolver is resolve for absolute URLs, most of which are on the server of the
// one before. It is for one goroutine.
type resolver struct{ origin string }

func (r *resolver) resolve(text string) (address, error) {
	if rest, ok := strings.CutPrefix(text, r.origin); ok && r.origin != "" && isPlainPath(rest) {
		return address(text), nil
	}
	a, err := resolve("", text)
	if err == nil {
		p := a.parts()
		r.origin = p.scheme + "://" + p.host
	}
	return a, err
}

// escapeBadBytes keeps bytes that are not UTF-8, which the parser would replace.
func escapeBadBytes(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out []byte
	for _, c := range []byte(text) {
		if c < utf8.RuneSelf {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	return string(out)
}

// addressParts are the pieces of an address. The path starts with a slash, and
// the query with "?" if there is one.
type addressParts struct{ scheme, user, host, path, query string }

func (a address) parts() addressParts {
	scheme, rest, _ := strings.Cut(string(a), "://")
	slash := strings.IndexByte(rest, '/')
	p := addressParts{scheme: scheme, host: rest[:slash], path: rest[slash:]}
	if user, host, found := strings.Cut(p.host, "@"); found {
		p.user, p.host = user, host
	}
	if mark := strings.IndexByte(p.path, '?'); mark >= 0 {
		p.path, p.query = p.path[:mark], p.path[mark:]
	}
	return p
}

// pairs returns the query without its "?".
func (p addressParts) pairs() string { return strings.TrimPrefix(p.query, "?") }

// withoutUser returns the address as records show it.
func (a address) withoutUser() string {
	p := a.parts()
	if p.user == "" {
		return string(a)
	}
	return p.scheme + "://" + p.host + p.path + p.query
}

// url returns the URL with which net/http sends exactly this address.
func (a address) url() *url.URL {
	p := a.parts()
	u := &url.URL{Scheme: p.scheme, Host: p.host, Path: unescape(p.path), RawPath: p.path, RawQuery: p.pairs(), ForceQuery: p.query == "?"}
	if name, password, has := strings.Cut(p.user, ":"); has {
		u.User = url.UserPassword(unescape(name), unescape(password))
	} else if name != "" {
		u.User = url.User(unescape(name))
	}
	if u.EscapedPath() != p.path {
		// net/url would escape a lone % or a |. An opaque path goes as it is, but
		// needs its host in front if it starts with two slashes or goes to a proxy.
		proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: u})
		if u.Opaque = p.path; strings.HasPrefix(p.path, "//") || p.scheme == "http" && proxy != nil && strings.HasPrefix(proxy.Scheme, "http") {
			u.Opaque = "//" + p.host + p.path
		}
	}
	return u
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// ParseURL reads an http or https URL as a browser does. Its errors never quote it.
func ParseURL(text string) (*url.URL, error) {
	a, err := resolve("", text)
	if err != nil {
		return nil, err
	}
	u := a.url()
	u.Opaque = ""
	return u, nil
}

// sameServer allows a move from http to https, and none back.
func sameServer(from, to address) bool {
	f, t := from.url(), to.url()
	return httplimit.HostOf(f) == httplimit.HostOf(t) && (f.Scheme == t.Scheme || t.Scheme == "https")
}

// withParameter returns pairs, a query or a form, with name set to value. The
// other pairs stay as they were written.
func withParameter(pairs, name, value string) string {
	set, found := url.QueryEscape(name)+"="+strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), false
	var kept []string
	for pair := range strings.SplitSeq(pairs, "&") {
		written, _, _ := strings.Cut(pair, "=")
		switch plain, _ := url.QueryUnescape(written); {
		case pair != "" && plain != name:
			kept = append(kept, pair)
		case pair != "" && !found:
			kept, found = append(kept, set), true
		}
	}
	if !found {
		kept = append(kept, set)
	}
	return strings.Join(kept, "&")
}
