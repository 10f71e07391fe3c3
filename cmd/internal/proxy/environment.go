package proxy

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// An environment is a list of NAME=VALUE.
type environment []string

func defines(entry, name string) bool {
	has, _, _ := strings.Cut(entry, "=")
	return has == name || runtime.GOOS == "windows" && strings.EqualFold(has, name)
}

func (e environment) get(name string) string {
	for _, entry := range e {
		if defines(entry, name) {
			return entry[len(name)+1:]
		}
	}
	return ""
}

// either reads a variable that clients know in lower and upper case.
func (e environment) either(name string) string {
	return cmp.Or(e.get(name), e.get(strings.ToUpper(name)))
}

// set defines the variable, or removes it if value is empty.
func (e *environment) set(name, value string) {
	*e = slices.DeleteFunc(*e, func(entry string) bool { return defines(entry, name) })
	if value != "" {
		*e = append(*e, name+"="+value)
	}
}

// useProxy sends clients to the proxy, for the hosts at least.
func (e *environment) useProxy(proxy string, hosts []string) {
	for _, name := range [...]string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		e.set(name, proxy)
	}
	for _, name := range [...]string{"no_proxy", "NO_PROXY"} {
		entries := strings.Fields(strings.ReplaceAll(e.get(name), ",", " "))
		entries = slices.DeleteFunc(entries, func(entry string) bool {
			return slices.ContainsFunc(hosts, func(host string) bool { return exempts(entry, host) })
		})
		e.set(name, strings.Join(entries, ","))
	}
	e.set("NODE_USE_ENV_PROXY", "1")
}

// exempts reports whether any client might take a no_proxy entry to cover the
// host. Saying yes too often is harmless: thr then applies the entry itself.
func exempts(entry, host string) bool {
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		address, _ := netip.ParseAddr(host)
		return prefix.Contains(address)
	}
	if name, _, err := net.SplitHostPort(entry); err == nil {
		entry = name
	}
	return strings.HasSuffix(host, strings.Trim(strings.ToLower(entry), "*.[]"))
}

// upstream returns a function that gives the user's own proxy for a URL, or nil.
// The variables outrank the settings of single clients.
func (e environment) upstream(clients ...httpproxy.Config) func(*url.URL) (*url.URL, error) {
	all := e.either("all_proxy")
	config := httpproxy.Config{
		HTTPProxy: cmp.Or(e.either("http_proxy"), all), HTTPSProxy: cmp.Or(e.either("https_proxy"), all), NoProxy: e.either("no_proxy"),
	}
	for _, own := range clients {
		if config.HTTPProxy+config.HTTPSProxy == "" {
			own.NoProxy = cmp.Or(own.NoProxy, config.NoProxy)
			config = own
		}
	}
	// httpproxy never uses a proxy for loopback, but a wrapper around this one must see those requests too.
	outer, errProxy := url.Parse(config.HTTPSProxy)
	base, errBase := url.Parse(e.get("THR_URL"))
	if errProxy == nil && errBase == nil && base.Host != "" && base.Host == outer.Host {
		return func(*url.URL) (*url.URL, error) { return outer, nil }
	}
	return config.ProxyFunc()
}
