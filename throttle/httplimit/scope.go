package httplimit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/throttle"
)

// anonymous is the credential of a request that has none. An empty one would match any.
const anonymous = "none"

// HostOf returns the name under which a server's feedback is kept.
func HostOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

// ScopeOf returns the scope of a request: its host, a hash of its credentials, and its route.
func ScopeOf(req *http.Request) throttle.Scope {
	// A path may hold a secret, so only a short hash of the route is kept.
	route := xxhash.Sum64String(cmp.Or(req.Method, http.MethodGet) + routeOf(req.URL.Path))
	return throttle.Scope{Host: HostOf(req.URL), Credential: credentialOf(req.URL, req.Header), Route: int64(route>>44) + 1}
}

func credentialOf(u *url.URL, h http.Header) string {
	var parts []string
	for name, values := range h {
		if len(values) > 0 && !slices.Contains(plainHeaders, name) && credentialHeader.MatchString(name) {
			parts = append(parts, identityIn(values[0]))
		}
	}
	if u.User != nil {
		parts = append(parts, u.User.String())
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		// A short key or token is more likely what the request asks about.
		name, value, _ := strings.Cut(pair, "=")
		name = strings.ToLower(name)
		if slices.Contains(credentialParameters, name) || (name == "key" || name == "token") && len(value) >= 20 {
			parts = append(parts, value)
		}
	}
	if len(parts) == 0 {
		return anonymous
	}
	slices.Sort(parts)
	// The hash is only long enough to tell credentials apart.
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}

var credentialParameters = []string{"api_key", "apikey", "api-key", "api_token", "access_token", "access_key", "appid"}

// credentialHeader leaves out the keys and tokens that differ from one request to the next.
var credentialHeader = regexp.MustCompile(`(?i)^authorization$|(api|auth|access|private|subscription|app|secret).*(key|token)$`)

// identityIn returns the part of a signed Authorization header that stays the same.
func identityIn(value string) string {
	for _, field := range [...]string{"Credential=", "oauth_token=", "oauth_consumer_key=", "username=", "keyId="} {
		if _, rest, found := strings.Cut(value, field); found {
			return rest[:strings.IndexAny(rest+",", ",/")]
		}
	}
	return strings.TrimSpace(value)
}

// routeOf keeps of a path what tends to decide its quota: the kind of thing
// that it is about, and not which one.
func routeOf(path string) (route string) {
	afterID := false
	for segment := range strings.SplitSeq(path, "/") {
		isID := strings.ContainsFunc(segment, unicode.IsDigit)
		switch {
		case segment == "", route == "" && (isID || segment == "api" || segment == "rest"):
		case route == "":
			route = "/" + segment
		case isID && !afterID && !strings.ContainsFunc(segment, unicode.IsLetter):
			afterID = true
		case !isID && (afterID || route == "/search"):
			return route + "/" + segment
		default:
			return route
		}
	}
	return route
}
