package fetch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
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
func (f *Fetcher) readPage(w *work, header http.Header, body []byte) (p page, err error) {
	content := item.View(bytes.TrimPrefix(body, []byte("\uFEFF")))
	blank := strings.TrimSpace(content.Text) == ""
	for _, s := range []*item.Selector{f.Pick, f.nextSelector()} {
		if s != nil && s.IsJSON() && !blank && !gjson.Valid(content.Text) {
			return p, errors.New("the body is not JSON")
		}
	}
	records, empty := content.Text, blank
	if f.Pick != nil {
		if p.value, err = f.pick(&content, blank || w.number > 1); err != nil {
			return p, err
		}
		records = string(p.value)
		empty = records == "[]" || records == "null"
	} else if f.Next != nil && !blank {
		empty = isEmpty(gjson.Parse(records), f.Next.step > 0)
	}
	if f.Next == nil || empty {
		return p, nil
	}

	sum := xxhash.Sum64String(records)
	if !w.see(sum) {
		return p, errors.New("the page repeats an earlier one; check --next")
	}
	asked := w.page
	if f.Next.name == "" {
		asked.address = w.request.address // a link is relative to where it was found
	}
	token, named, err := f.Next.token(&asked, header, &content)
	if f.pagesRead.Store(true); named {
		f.tokenNamed.Store(true)
	}
	if err != nil || token == "" {
		return p, err
	}
	if f.Next.name == "" {
		p.next = bookmark(&w.first, sum, token)
	} else {
		p.next = fmt.Sprintf("%x %s", sum, token)
	}
	if !w.see(xxhash.Sum64String("token " + token)) {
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

// pick returns the part as compact JSON. Servers may leave the list out of a last,
// empty page, so mayEnd allows that unless the body tells of an error.
func (f *Fetcher) pick(body *item.Item, mayEnd bool) ([]byte, error) {
	value := f.Pick.Value(body)
	failed := func() bool { return body.Field("error").Type != gjson.Null || body.Field("errors").Type != gjson.Null }
	switch {
	case value.Type == gjson.Null && failed():
		return nil, fmt.Errorf("nothing at %s, and the body reports an error", f.Pick)
	case value.Type == gjson.Null && f.Next != nil && (mayEnd || value.Exists()):
		return []byte("[]"), nil
	case !value.Exists():
		return nil, fmt.Errorf("nothing at %s", f.Pick)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(strings.ToValidUTF8(value.Raw, "\uFFFD")))
	return compact.Bytes(), err
}

// isEmpty reports whether a body is an empty array. Counting has no other end, so
// there an object is empty too if all of its arrays are.
func isEmpty(body gjson.Result, counting bool) bool {
	var lists, full int
	var visit func(_, v gjson.Result) bool
	visit = func(_, v gjson.Result) bool {
		switch {
		case v.IsArray():
			if lists++; v.Get("0").Exists() {
				full++
			}
		case v.IsObject() && counting:
			v.ForEach(visit)
		}
		return full == 0
	}
	visit(body, body)
	return lists > 0 && full == 0
}

// lines returns what was picked as JSON lines: an array's members, or else itself.
func (p *page) lines() (out []byte) {
	value := gjson.ParseBytes(p.value)
	if !value.IsArray() {
		return append(p.value, '\n')
	}
	value.ForEach(func(_, member gjson.Result) bool {
		out = append(append(out, member.Raw...), '\n')
		return true
	})
	return out
}

// see reports whether the item meets this page or token for the first time.
func (w *work) see(sum uint64) bool {
	if w.seen[sum] {
		return false
	}
	if w.seen == nil {
		w.seen = map[uint64]bool{}
	}
	w.seen[sum] = true
	return true
}

// A bookmark is a token as the journal stores it, after the checksum of the page
// that gave it. Servers repeat a request's credentials in the next URL, so what
// a URL shares with the item's first request is stored by name.
func bookmark(first *request, sum uint64, token string) string {
	return strconv.FormatUint(sum, 16) + " " + strings.NewReplacer(sharedParts(first, false)...).Replace(token)
}

// openBookmark undoes bookmark, with the credentials of today's first request.
func openBookmark(first *request, mark string) (sum uint64, token string) {
	digits, token, _ := strings.Cut(mark, " ")
	sum, _ = strconv.ParseUint(digits, 16, 64) // a bad one only misses a repeat
	return sum, strings.NewReplacer(sharedParts(first, true)...).Replace(token)
}

// sharedParts lists each part of a request that may be secret with its name, or the reverse.
func sharedParts(first *request, reverse bool) (pairs []string) {
	add := func(name, part string) {
		if name = "\x00" + name + "\x00"; reverse {
			pairs = append(pairs, name, part)
		} else if len(part) >= 6 {
			pairs = append(pairs, part, name)
		}
	}
	_, _, _, path, query := first.address.parts()
	for i, segment := range strings.Split(path, "/") {
		add(fmt.Sprint("/", i), segment)
	}
	for pair := range strings.SplitSeq(strings.TrimPrefix(query, "?"), "&") {
		name, value, _ := strings.Cut(pair, "=")
		add("?"+name, value)
		add("?"+name+" plain", unescape(value))
	}
	for name := range first.header {
		if words := strings.Fields(first.header.Get(name)); len(words) > 0 {
			add(name, words[len(words)-1])
		}
	}
	return pairs
}
