package item

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/throttle/httplimit"
)

// The fields in which servers' JSON logs keep the client and the path.
var (
	clientFields = []string{"client_ip", "request.client_ip", "remote_addr", "remote_ip", "request.remote_ip", "ClientHost", "httpRequest.remoteIp", "clientip", "ip"}
	pathFields   = []string{"url", "path", "request_uri", "uri", "request.uri", "RequestPath"}
)

// locate finds the host and the path in a request, a row or object, a line of
// an access log, or a line with a URL in it. The host of a log is its client.
func (it *Item) locate() (host, path string) {
	if it.URL != nil {
		return httplimit.HostOf(it.URL), it.URL.EscapedPath()
	}
	line := strings.TrimSpace(content(it.Text))
	if strings.HasPrefix(line, "{") {
		return locateInObject(line)
	}
	if head, target, isLog := cutRequest(line); isLog {
		if strings.HasPrefix(target, "http") {
			_, target = locateInURL(target)
		}
		return clientOf(head), target
	}
	return locateInURL(line)
}

func locateInObject(object string) (host, path string) {
	address := (&Item{Text: object}).Field("url").Str
	client := firstOf(object, clientFields)
	if client == "" || strings.Contains(address, "://") {
		return locateInURL(address)
	}
	target, _ := word(gjson.Get(object, "request").Str, 2)
	return cmp.Or(addressIn(client), client), cmp.Or(firstOf(object, pathFields), target)
}

func firstOf(object string, paths []string) string {
	for _, path := range paths {
		if value := gjson.Get(object, path).Str; value != "" {
			return value
		}
	}
	return ""
}

func locateInURL(line string) (host, path string) {
	address, _ := word(line, 1)
	scheme, rest, hasScheme := strings.Cut(line, "://")
	if hasScheme {
		address, _ = word(rest, 1)
		address = strings.TrimRight(address, `"',>)`)
	}
	server := before(address, "/?#")
	u := url.URL{Host: server[strings.LastIndexByte(server, '@')+1:]}
	switch {
	case hasScheme && strings.HasSuffix(strings.ToLower(scheme), "https"):
		u.Scheme = "https"
	case !hasScheme && address != line && server != "" && !isHost(u.Host):
		return "", ""
	}
	return httplimit.HostOf(&u), address[len(server):]
}

// isHost tells an address or a name with a domain from the date that starts a log's line.
func isHost(text string) bool {
	name := (&url.URL{Host: text}).Hostname()
	_, notAddress := netip.ParseAddr(name)
	dot := strings.LastIndexByte(name, '.')
	return notAddress == nil || name == "localhost" || dot > 0 && dot+1 < len(name) && unicode.IsLetter(rune(name[dot+1]))
}

// cutRequest returns what comes before the quoted request in a line of an access
// log, and the request's target.
func cutRequest(line string) (head, target string, isLog bool) {
	head, request, isLog := strings.Cut(line, `] "`)
	if end := strings.Index(line, ` HTTP/`); end > 0 {
		if start := strings.LastIndexByte(line[:end], '"'); start > 0 {
			head, request, isLog = line[:start], line[start+1:], true
		}
	}
	if first, _ := word(head, 1); !isLog || strings.Contains(first, "://") {
		return "", "", false
	}
	target, _ = word(request, 2)
	return head, target, true
}

// clientOf finds the client in the start of a log line. In the common format it
// stands before " - ", perhaps after a virtual host or the prefix of syslog,
// docker or grep. Other formats give it as their first address.
func clientOf(head string) string {
	// A forwarded list, such as "a, b, c", starts with the client.
	start, _, isCommon := strings.Cut(strings.ReplaceAll(head, ", ", ","), " - ")
	var name string
	if isCommon {
		name = before(start[strings.LastIndexByte(start, ' ')+1:], ",")
	}
	ip := addressIn(name)
	for text := range strings.FieldsSeq(head) {
		if ip == "" {
			ip = addressIn(text)
		}
	}
	return cmp.Or(ip, name)
}

// longestAddress is more than an IP address takes, with its zone and port.
const longestAddress = 100

// addressIn returns the IP address in a word, if any, without a port or a file's name before it.
func addressIn(text string) string {
	text = strings.Trim(text, `",`)
	text = text[max(len(text)-longestAddress, 0):]
	for strings.Count(text, ".") >= 3 || strings.Count(text, ":") >= 2 {
		if _, err := netip.ParseAddr(text); err == nil {
			return text
		}
		if withPort, err := netip.ParseAddrPort(text); err == nil {
			return withPort.Addr().String()
		}
		_, text, _ = strings.Cut(text, ":")
	}
	return ""
}
