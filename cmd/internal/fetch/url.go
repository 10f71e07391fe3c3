package fetch

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	whatwg "github.com/nlnwa/whatwg-url/url"

	"github.com/thr/thr/throttle/httplimit"
)

var errNotURL = errors.New("not a URL that starts with http:// or https://")

// ParseURL reads an http or https URL as a browser does, and drops its fragment.
// RawPath is always set. Its errors never quote the URL.
func ParseURL(text string) (*url.URL, error) { return resolve("", text) }

// resolve is ParseURL for text that may be relative to base.
func resolve(base, text string) (*url.URL, error) {
	read, err := whatwg.ParseRef(base, escapeBadBytes(text))
	switch {
	case err != nil && strings.Contains(text, "://"):
		return nil, errors.New("not a valid URL")
	case err != nil || read.Scheme() != "http" && read.Scheme() != "https":
		return nil, errNotURL
	}
	path := read.Pathname()
	u := &url.URL{Scheme: read.Scheme(), Host: read.Host(), Path: unescape(path), RawPath: path, RawQuery: read.Query()}
	u.ForceQuery = strings.Contains(text, "?") && strings.HasSuffix(read.Href(true), "?")
	if read.Username()+read.Password() != "" {
		u.User = url.UserPassword(unescape(read.Username()), unescape(read.Password()))
	}
	return u, nil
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

// href writes a URL as it is sent, without its user part. URL.String would escape it anew.
func href(u *url.URL) string {
	text := u.Scheme + "://" + u.Host + u.RawPath
	if u.RawQuery != "" || u.ForceQuery {
		text += "?" + u.RawQuery
	}
	return text
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func unescapeQuery(text string) string { return unescape(strings.ReplaceAll(text, "+", " ")) }

// sameServer allows a move from http to https, and none back.
func sameServer(from, to *url.URL) bool {
	return httplimit.HostOf(from) == httplimit.HostOf(to) && (from.Scheme == to.Scheme || to.Scheme == "https")
}

// withParameter returns pairs, a query or a form, with name set to value. The
// other pairs stay as they were written.
func withParameter(pairs, name, value string) string {
	isNamed := func(pair string) bool {
		written, _, _ := strings.Cut(pair, "=")
		return unescapeQuery(written) == name
	}
	set := strings.ReplaceAll(url.Values{name: {value}}.Encode(), "+", "%20")
	all := strings.Split(pairs+"&"+set, "&")
	at := slices.IndexFunc(all, isNamed)
	return strings.TrimPrefix(strings.Join(slices.Insert(slices.DeleteFunc(all, isNamed), at, set), "&"), "&")
}
