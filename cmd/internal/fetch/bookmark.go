package fetch

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A bookmark is the text by which the journal knows where an item goes on. It has the checksum of
// the last page that is done, and the tokens which that page gave for each --next. Once a request
// for the next page may have had an effect, a detour follows: the method and URL that the server
// redirected it to, or else carriedOut.
const (
	carriedOut = "sent"
	// Neither a URL nor JSON holds these.
	beforeToken, beforeDetour = "\x1e", "\x1d"
)

func newBookmark(sum uint64, tokens []string) string {
	return fmt.Sprintf("%x %s", sum, strings.Join(tokens, beforeToken))
}

func withDetour(bookmark, detour string) string {
	page, _, _ := strings.Cut(bookmark, beforeDetour)
	return page + beforeDetour + detour
}

// parseBookmark returns no tokens before the second page.
func parseBookmark(bookmark string) (sum uint64, tokens []string, detour string) {
	page, detour, _ := strings.Cut(bookmark, beforeDetour)
	if digits, joined, _ := strings.Cut(page, " "); joined != "" {
		sum, _ = strconv.ParseUint(digits, 16, 64) // a bad one only misses a repeat
		tokens = strings.Split(joined, beforeToken)
	}
	return sum, tokens, detour
}

// shortestShared is the length below which a part is not taken for a credential.
const shortestShared = 6

// nameSharedParts makes a server's URL fit to store. Servers repeat a request's
// credentials in it, so names replace the parts that it shares with r, the first request.
func (r *request) nameSharedParts(link string) string {
	_, query, _ := strings.Cut(link, "?")
	var exact, respelled []string
	parts := r.sharedParts()
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		spelling := parts[name]
		if len(spelling) < shortestShared {
			continue
		}
		exact = append(exact, spelling, name)
		// A server may escape a value in a way of its own.
		for pair := range strings.SplitSeq(query, "&") {
			if _, value, _ := strings.Cut(pair, "="); url.QueryEscape(unescapeQuery(value)) == spelling {
				respelled = append(respelled, "="+value, "="+name)
			}
		}
	}
	return strings.NewReplacer(append(respelled, exact...)...).Replace(link)
}

// fillSharedParts undoes nameSharedParts, with the credentials of today's first request.
func (r *request) fillSharedParts(stored string) string {
	for name, spelling := range r.sharedParts() {
		stored = strings.ReplaceAll(stored, name, spelling)
	}
	return stored
}

// sharedParts returns, by name, each spelling of each part of a request that may be secret.
func (r *request) sharedParts() map[string]string {
	parts, count := map[string]string{}, map[string]int{}
	add := func(name, text string) {
		count[name]++
		if count[name] > 1 {
			name += fmt.Sprint(" ", count[name])
		}
		name = "\x00" + name
		parts[name+"\x00"], parts[name+" plain\x00"] = text, unescape(text)
		// A server may read a plus as itself, or as a space.
		parts[name+" escaped\x00"], parts[name+" form\x00"] = url.QueryEscape(unescape(text)), url.QueryEscape(unescapeQuery(text))
	}
	for i, segment := range strings.Split(r.url.RawPath, "/") {
		add(fmt.Sprint("/", i), segment)
	}
	for pair := range strings.SplitSeq(r.url.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		add("?"+name, value)
	}
	for name, values := range r.header {
		for _, value := range values {
			add(name, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	return parts
}
