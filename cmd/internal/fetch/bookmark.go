package fetch

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// shortestShared is the length below which a part is not taken for a credential.
const shortestShared = 6

// A bookmark is how the journal stores the way to a next page: the checksum of
// the page that gave the token, a space, and the token.
//
// Servers repeat a request's credentials in the next URL, so in a token that is a
// URL, the parts that it shares with the item's first request are stored by name.
func (n *Next) bookmark(first *request, sum uint64, token string) string {
	if n.givesURL() {
		token = nameSharedParts(first, token)
	}
	return strconv.FormatUint(sum, 16) + " " + token
}

func nameSharedParts(first *request, token string) string {
	_, query, _ := strings.Cut(token, "?")
	var exact, respelled []string
	written := map[string]bool{}
	parts := sharedParts(first)
	for _, p := range parts {
		if len(p.text) >= shortestShared {
			exact, written[p.text] = append(exact, p.text, p.name), true
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		_, value, _ := strings.Cut(pair, "=")
		for _, p := range parts {
			if p.escaped && len(value) >= shortestShared && !written[value] && unescapeQuery(value) == unescapeQuery(p.text) {
				respelled = append(respelled, "="+value, "="+p.name)
			}
		}
	}
	return strings.NewReplacer(append(respelled, exact...)...).Replace(token)
}

// openBookmark undoes bookmark, with the credentials of today's first request.
func openBookmark(first *request, mark string) (sum uint64, token string) {
	digits, token, _ := strings.Cut(mark, " ")
	sum, _ = strconv.ParseUint(digits, 16, 64) // a bad one only misses a repeat
	var pairs []string
	for _, p := range sharedParts(first) {
		pairs = append(pairs, p.name, p.text)
	}
	return sum, strings.NewReplacer(pairs...).Replace(token)
}

// A sharedPart is one spelling of a part of a request. No two have one name.
type sharedPart struct {
	name, text string
	// escaped means that text can stand for any value of a query that decodes as it does.
	escaped bool
}

// sharedParts lists the parts of a request that may be secret.
func sharedParts(first *request) (parts []sharedPart) {
	count := map[string]int{}
	add := func(name, text string) {
		if count[name]++; count[name] > 1 {
			name += fmt.Sprint(" ", count[name])
		}
		spell := func(how, text string, escaped bool) {
			parts = append(parts, sharedPart{"\x00" + name + how + "\x00", text, escaped})
		}
		spell("", text, false)
		spell(" plain", unescape(text), false)
		// A server may read a plus as itself, or as a space.
		spell(" escaped", url.QueryEscape(unescape(text)), true)
		spell(" form", url.QueryEscape(unescapeQuery(text)), true)
	}
	to := first.address.parts()
	for i, segment := range strings.Split(to.path, "/") {
		add(fmt.Sprint("/", i), segment)
	}
	for pair := range strings.SplitSeq(to.pairs(), "&") {
		name, value, _ := strings.Cut(pair, "=")
		add("?"+name, value)
	}
	for name, values := range first.header {
		for _, value := range values {
			add(name, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	return parts
}

func unescapeQuery(text string) string { return unescape(strings.ReplaceAll(text, "+", " ")) }
