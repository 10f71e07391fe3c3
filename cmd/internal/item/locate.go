package item

import (
	"net/netip"
	"net/url"
	"strings"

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
	if !strings.Contains(address, "://") {
		if client := firstOf(object, clientFields); client != "" {
			if ip, ok := addressIn(client); ok {
				client = ip
			}
			if path = firstOf(object, pathFields); path == "" {
				path, _ = field(gjson.Get(object, "request").Str, 2)
			}
			return client, path
		}
	}
	return locateInURL(address)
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
	word, _ := field(line, 1)
	before, rest, hasScheme := strings.Cut(line, "://")
	if hasScheme {
		word, _ = field(rest, 1)
		word = strings.TrimRight(word, `"',>)`)
	}
	end := indexOrEnd(word, "/?#")
	u := url.URL{Host: word[strings.LastIndexByte(word[:end], '@')+1 : end]}
	if hasScheme && strings.EqualFold(before[max(len(before)-5, 0):], "https") {
		u.Scheme = "https"
	}
	return httplimit.HostOf(&u), word[end:]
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
	if first, _ := field(head, 1); !isLog || strings.Contains(first, "://") {
		return "", "", false
	}
	target, _ = field(request, 2)
	return head, target, true
}

// clientOf finds the client in the start of a log line. In the common format it
// stands before " - ", perhaps after a virtual host or the prefix of syslog,
// docker or grep. Other formats give it as their first address.
func clientOf(head string) string {
	name, _ := field(head, 1)
	if before, _, common := strings.Cut(head, " - "); common {
		before = strings.TrimSpace(before)
		start := strings.LastIndexByte(before, ' ') + 1
		// A forwarded list starts with the client.
		for strings.HasSuffix(before[:start], ", ") {
			start = strings.LastIndexByte(before[:start-1], ' ') + 1
		}
		word := before[start:]
		word = word[:indexOrEnd(word, ", ")]
		if ip, ok := addressIn(word); ok {
			return ip
		}
		if word != "" && word != "-" {
			name = word
		}
	}
	for word := range strings.FieldsSeq(head) {
		if ip, ok := addressIn(word); ok {
			return ip
		}
	}
	return name
}

// addressIn returns the IP address in a word, without a port or a file's name before it.
func addressIn(word string) (string, bool) {
	word = strings.Trim(word, `",`)
	if strings.Count(word, ".") < 3 && strings.Count(word, ":") < 2 {
		return "", false
	}
	for {
		if _, err := netip.ParseAddr(word); err == nil {
			return word, true
		}
		if withPort, err := netip.ParseAddrPort(word); err == nil {
			return withPort.Addr().String(), true
		}
		var more bool
		if _, word, more = strings.Cut(word, ":"); !more {
			return "", false
		}
	}
}
