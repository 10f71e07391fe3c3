package fetch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/item"
)

// A page is what --pick and --next find in a response.
type page struct {
	// value is what was picked, as compact JSON.
	value []byte
	// next is the bookmark of the following page, or empty at the end.
	next string
	// stop is why the following page cannot be fetched.
	stop error
}

// readPage fails if the response is of no use, and so must not be written.
func (f *Fetcher) readPage(prog *progress, header http.Header, body []byte) (p page, err error) {
	content := item.View(bytes.TrimPrefix(body, []byte("\uFEFF")))
	blank := strings.TrimSpace(content.Text) == ""
	for _, s := range []*item.Selector{f.Pick, f.nextSelector()} {
		if s != nil && s.IsJSON() && !blank && !gjson.Valid(content.Text) {
			return p, errors.New("the body is not JSON")
		}
	}
	parsed := gjson.Parse(content.Text)
	bare := blank || isBare(parsed) && gjson.Valid(content.Text)
	if f.Pick != nil {
		if p.value, err = f.pick(&content, bare); err != nil {
			return p, err
		}
	}
	if f.Next == nil || bare {
		return p, nil
	}
	// Counting has no other end than an empty page. A server that gives the token may have more after one.
	counting, lists := f.Next.step > 0, listsIn(parsed)
	empty := len(lists) > 0 && !slices.ContainsFunc(lists, hasMembers)
	if f.Pick != nil {
		empty = string(p.value) == "[]" && !f.Pick.LooksThroughMembers(&content)
	}
	if empty && counting {
		return p, nil
	}

	asked := prog.page
	if f.Next.givesURL() {
		asked.address = prog.request.address // a link is relative to where it was found
	}
	token, named, err := f.Next.token(&asked, header, &content)
	if f.pagesRead.Store(true); named {
		f.tokenNamed.Store(true)
	}
	if err != nil {
		return p, err
	}
	isNew := token != "" && prog.seeToken(token)
	if empty && !isNew {
		return p, nil // some servers end with the token that they were given
	}
	// Where the lists are the content, a time or a page number beside them must not hide a repeat.
	sum := xxhash.Sum64String(content.Text)
	if slices.ContainsFunc(lists, hasMembers) && (bytes.HasPrefix(p.value, []byte("[")) || counting && slices.ContainsFunc(lists, isBare)) {
		sum = sumOf(lists)
	}
	if !prog.see(sum) {
		return p, errors.New("the page repeats an earlier one; check --next")
	}
	if token == "" {
		return p, nil
	}
	p.next = f.Next.bookmark(&prog.first, sum, token)
	if !isNew {
		p.stop = errors.New("the server gave the same next page twice")
	}
	return p, nil
}

func (f *Fetcher) nextSelector() *item.Selector {
	if f.Next == nil {
		return nil
	}
	return f.Next.selector
}

// pick returns the part as compact JSON. Under --next, a null or a bare body is an
// empty page. Any other body that lacks the part may be a failure, and is not the end.
func (f *Fetcher) pick(body *item.Item, bare bool) ([]byte, error) {
	value := f.Pick.Value(body)
	failed := func() bool { return body.Field("error").Type != gjson.Null || body.Field("errors").Type != gjson.Null }
	switch {
	case value.Type == gjson.Null && failed():
		return nil, fmt.Errorf("nothing at %s, and the body reports an error", f.Pick)
	case value.Type == gjson.Null && f.Next != nil && (bare || value.Exists()):
		return []byte("[]"), nil
	case !value.Exists():
		return nil, fmt.Errorf("nothing at %s", f.Pick)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(strings.ToValidUTF8(value.Raw, "\uFFFD")))
	return compact.Bytes(), err
}

// isBare reports whether JSON holds no value at all, as in [] or {"data": []}.
func isBare(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return false
	}
	for member := range value.Values() {
		if value.IsArray() || !isBare(member) {
			return false
		}
	}
	return true
}

func hasMembers(list gjson.Result) bool { return !isBare(list) }

// aboutPaging names the fields that describe a page, and are there on an empty one too.
var aboutPaging = []string{"links", "link", "meta", "metadata", "pagination", "paging", "pager"}

// listsIn returns a body's outermost arrays, other than those about paging.
func listsIn(body gjson.Result) []gjson.Result {
	lists, aside := findLists(body)
	if len(lists) == 0 {
		return aside // they are the content after all
	}
	return lists
}

func findLists(value gjson.Result) (lists, aside []gjson.Result) {
	if value.IsArray() {
		return []gjson.Result{value}, nil
	}
	if !value.IsObject() {
		return nil, nil
	}
	for name, member := range value.All() {
		inner, innerAside := findLists(member)
		aside = append(aside, innerAside...)
		if slices.Contains(aboutPaging, strings.ToLower(strings.Trim(name.Str, "_@"))) {
			aside = append(aside, inner...)
		} else {
			lists = append(lists, inner...)
		}
	}
	return lists, aside
}

func sumOf(lists []gjson.Result) uint64 {
	sum := xxhash.New()
	for _, list := range lists {
		_, _ = sum.WriteString(list.Raw)
	}
	return sum.Sum64()
}

// lines returns what was picked as JSON lines: an array's members, or else itself.
func (p *page) lines() (out []byte) {
	value := gjson.ParseBytes(p.value)
	if !value.IsArray() {
		return append(p.value, '\n')
	}
	for member := range value.Values() {
		out = append(append(out, member.Raw...), '\n')
	}
	return out
}

func (prog *progress) seeToken(token string) bool {
	return prog.see(xxhash.Sum64String("token " + token))
}

// see reports whether the item meets the page or token with this checksum for the first time.
func (prog *progress) see(sum uint64) bool {
	if prog.seen[sum] {
		return false
	}
	if prog.seen == nil {
		prog.seen = map[uint64]bool{}
	}
	prog.seen[sum] = true
	return true
}
