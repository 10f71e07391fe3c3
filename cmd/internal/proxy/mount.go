package proxy

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/thr/thr/throttle/httplimit"
)

// passPrefix starts a path that carries a pass.
const passPrefix = "/.thr/"

// A mount shows the paths under a server's URL at a path of the proxy.
//
// A server may also point to a path that is not under that URL. The client is
// then given the path with a pass, which the proxy honours for that path alone.
type mount struct {
	to *url.URL
	// at is the proxy's path, without a final slash.
	at string
	// key signs passes.
	key string
	// listensBeyondLoopback means that clients may be on other machines. They get no pass to leave the URL.
	listensBeyondLoopback bool
}

func (m *mount) base() string { return strings.TrimSuffix(m.to.EscapedPath(), "/") }

// pass returns the prefix that lets a client reach one path outside the URL.
func (m *mount) pass(path string) string {
	mac := hmac.New(sha256.New, []byte(m.key))
	mac.Write([]byte(path))
	return passPrefix + hex.EncodeToString(mac.Sum(nil)[:16])
}

// targetOf returns where a request for the proxy's URL goes, or nil.
func (m *mount) targetOf(asked *url.URL) *url.URL {
	rest := asked.EscapedPath()
	if len(rest) < len(m.at) || !sameSecret(rest[:len(m.at)], m.at) || slices.Contains(strings.Split(asked.Path, "/"), "..") {
		return nil
	}
	rest = rest[len(m.at):]
	if rest != "" && rest[0] != '/' {
		return nil
	}
	to := &url.URL{Scheme: m.to.Scheme, Host: m.to.Host, RawPath: m.base() + rest, RawQuery: asked.RawQuery, ForceQuery: asked.ForceQuery}
	if signed, found := strings.CutPrefix(rest, passPrefix); found {
		_, path, _ := strings.Cut(signed, "/")
		to.RawPath = "/" + path
		if !sameSecret(rest, m.pass(to.RawPath)+to.RawPath) {
			return nil
		}
	} else if own := m.to.RawQuery; own != "" {
		to.RawQuery = strings.TrimSuffix(own+"&"+to.RawQuery, "&")
	}
	to.Path, _ = url.PathUnescape(to.RawPath) // its parts are escaped paths
	return to
}

// sameSecret compares in constant time.
func sameSecret(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

// keepInside points redirects, links and cookies within the server back at the proxy,
// so that the client's next request is counted too. from is the URL that was
// fetched, and host is the proxy as the client named it.
func (m *mount) keepInside(header http.Header, from *url.URL, host string) {
	if m == nil {
		return
	}
	for _, name := range [...]string{"Location", "Content-Location"} {
		for i, value := range header[name] {
			header[name][i] = m.inside(value, from, "")
		}
	}
	// Few clients resolve a relative link, so these name the proxy.
	for i, value := range header["Link"] {
		header["Link"][i] = linkParts.ReplaceAllStringFunc(value, func(part string) string {
			if part[0] == '"' {
				return part
			}
			return "<" + m.inside(part[1:len(part)-1], from, "http://"+host) + ">"
		})
	}
	for i, value := range header["Set-Cookie"] {
		header["Set-Cookie"][i] = cookieScope.ReplaceAllStringFunc(value, m.scopeInside)
	}
}

var (
	// linkParts matches each <target> of a Link header, and the quoted parameters that could hide one.
	linkParts = regexp.MustCompile(`"(\\.|[^"\\])*"|<[^>]*>`)
	// cookieScope matches the attributes that say where a cookie is sent back to.
	cookieScope = regexp.MustCompile(`(?i);\s*(path\s*=\s*/[^;]*|domain\s*=[^;]*|secure\b)`)
)

// scopeInside returns a cookie's attribute as it must be for the client to send the cookie to the proxy.
func (m *mount) scopeInside(attribute string) string {
	name, path, _ := strings.Cut(attribute, "=")
	path = strings.TrimSpace(path)
	switch {
	case strings.HasPrefix(path, "/") && strings.HasPrefix(m.base()+"/", path):
		return name + "=" + cmp.Or(m.at, "/")
	case strings.HasPrefix(path, m.base()+"/"):
		return name + "=" + m.at + path[len(m.base()):]
	case m.listensBeyondLoopback || strings.HasPrefix(path, "/"):
		return attribute
	}
	return "" // on loopback the proxy has neither the server's domain nor TLS
}

// inside returns the reference as the client must follow it.
func (m *mount) inside(reference string, from *url.URL, origin string) string {
	to, err := from.Parse(reference)
	if err != nil || to.Scheme != m.to.Scheme || httplimit.HostOf(to) != httplimit.HostOf(m.to) {
		return reference
	}
	path := "/" + strings.TrimPrefix(to.EscapedPath(), "/")
	rest, under := strings.CutPrefix(path, m.base())
	under = under && (rest == "" || rest[0] == '/')
	switch {
	case !under && m.listensBeyondLoopback:
		return to.String()
	case !under, rest == "", strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, passPrefix):
		rest = m.pass(path) + path
	}
	tail := url.URL{RawQuery: to.RawQuery, ForceQuery: to.ForceQuery, Fragment: to.Fragment, RawFragment: to.RawFragment}
	return origin + m.at + rest + tail.String()
}
