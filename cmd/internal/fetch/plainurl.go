package fetch

import (
	"net/url"
	"strings"
)

// plainBytes are left as they are in a path and in a query.
const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/?=&+,:"

// A listParser gives the results of ParseURL. It is several times quicker for the usual
// list, whose URLs are plain and on the same server as the one before.
type listParser struct{ last url.URL }

func (p *listParser) parse(text string) (*url.URL, error) {
	rest, isSame := strings.CutPrefix(text, p.last.Scheme+"://"+p.last.Host)
	isPlain := strings.HasPrefix(rest, "/") && strings.Trim(rest, plainBytes) == "" && !strings.Contains(rest, "/.")
	if isSame && isPlain && p.last.Host != "" {
		path, query, _ := strings.Cut(rest, "?")
		return &url.URL{Scheme: p.last.Scheme, Host: p.last.Host, Path: path, RawPath: path, RawQuery: query, ForceQuery: strings.HasSuffix(rest, "?")}, nil
	}
	u, err := ParseURL(text)
	if err == nil {
		p.last = *u
	}
	return u, err
}
