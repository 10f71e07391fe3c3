package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle/httplimit"
)

var errStated = errors.New("the answer states an error")

// An answer is a 2xx response as selectors see it.
type answer struct {
	item.Item
	// mayFail is false if --accept makes an error in the body count as data.
	mayFail bool
	// noValues is set for a blank body, and for one such as [] or {"data": []}.
	noValues bool
	// lists are its outermost arrays, and pagingLists those of them that describe the page.
	lists, pagingLists []gjson.Result
	// saysMore and saysNoMore are set by the well-known fields that tell of further pages.
	saysMore, saysNoMore bool
}

// These names are in lower case, without "_", "-" or "@".
var (
	pagingFields = strings.Fields("links link meta metadata pagination paging pager")
	moreFields   = strings.Fields("more hasmore hasnext hasnextpage hasmorepages hasmoreitems moreresults moreitems")
	plainName    = strings.NewReplacer("_", "", "-", "", "@", "")
)

// survey notes what a JSON value says about the page. It does not look into arrays.
func (a *answer) survey(value gjson.Result, aboutPaging bool) {
	switch {
	case value.IsArray():
		a.noValues = a.noValues && !hasMembers(value)
		if aboutPaging {
			a.pagingLists = append(a.pagingLists, value)
		} else {
			a.lists = append(a.lists, value)
		}
	case value.IsObject():
		for key, member := range value.All() {
			name := plainName.Replace(strings.ToLower(key.Str))
			if slices.Contains(moreFields, name) {
				a.saysMore = a.saysMore || member.Type == gjson.True
				a.saysNoMore = a.saysNoMore || member.Type == gjson.False
			}
			a.survey(member, aboutPaging || slices.Contains(pagingFields, name))
		}
	default:
		a.noValues = false
	}
}

func hasMembers(list gjson.Result) bool { return strings.TrimSpace(list.Raw[1:]) != "]" }

func (a *answer) statesError() bool { return a.mayFail && httplimit.StatesError([]byte(a.Text)) }

// readPage applies --pick and --next to a body. If it fails, nothing of the body is written.
func (p *progress) readPage(body []byte) error {
	a := &answer{Item: item.View(body), mayFail: !p.Accept.Has(p.status)}
	a.Text, a.Header = strings.TrimSpace(item.TrimBOM(a.Text)), p.header
	a.noValues = a.Text == ""
	if promised := p.seen != nil && !p.onlyCounts(); promised && a.noValues && p.status != http.StatusNoContent {
		return errors.New("the page is blank, though the one before led to it")
	}
	if !a.noValues && (p.readsJSON() || p.Next != nil) {
		switch err := item.CheckJSON(a.Text); {
		case err != nil && p.readsJSON():
			return fmt.Errorf("read the body: %w", err)
		case err == nil && p.Next != nil:
			a.noValues = true // until survey finds a value
			a.survey(gjson.Parse(a.Text), false)
		}
	}
	if p.seen != nil && a.mayFail && a.lists == nil && p.Picks == nil && httplimit.OnlyMessage(body) {
		return errors.New("the page holds only a message")
	}
	for _, pick := range p.Picks {
		part, err := pick.from(a, p.Next != nil)
		if err != nil {
			return err
		}
		p.picked = append(p.picked, part)
	}
	if p.Next == nil || a.noValues {
		return nil
	}
	return p.findNext(a)
}

func (f *Fetcher) readsJSON() bool {
	return slices.ContainsFunc(f.Picks, func(p Pick) bool { return p.selector.IsJSON() }) ||
		slices.ContainsFunc(f.Next, func(n Next) bool { return n.selector != nil && n.selector.IsJSON() })
}

// onlyCounts reports whether every --next only counts, so that nothing but an empty page ends an item.
func (f *Fetcher) onlyCounts() bool {
	return !slices.ContainsFunc(f.Next, func(n Next) bool { return n.step == 0 })
}

// findNext sets p.nextPage, unless the page is the last.
func (p *progress) findNext(a *answer) error {
	tokens, err := p.tokens(a)
	if err != nil {
		return err
	}
	lists := a.lists
	if lists == nil {
		lists = a.pagingLists // they are the content after all
	}
	someFilled := slices.ContainsFunc(lists, hasMembers)
	someEmpty := slices.ContainsFunc(lists, func(list gjson.Result) bool { return !hasMembers(list) })
	// With --pick, the page is empty if every pick is, unless a filter has emptied one.
	empty, picksList := p.Picks != nil || someEmpty && !someFilled, false
	for i, pick := range p.Picks {
		empty = empty && string(p.picked[i]) == "[]" && !pick.selector.LooksThroughMembers(&a.Item)
		picksList = picksList || p.picked[i][0] == '['
	}
	hasNewTokens := tokens != nil && !p.seen[sumOf(tokens)]
	promisesMore := a.saysMore && !a.saysNoMore
	switch {
	case empty && a.statesError():
		return errStated
	case empty && !promisesMore && (p.onlyCounts() || !hasNewTokens):
		return nil // only the server's word or a new token leads on from an empty page
	case tokens == nil && promisesMore:
		return errors.New("the page says that more follow, and --next finds none")
	}
	// Where the lists are the content, only they are compared, so that a time or a
	// page number beside them does not hide a repeat.
	content := []string{a.Text}
	if someFilled && (picksList || tokens != nil && !hasNewTokens || p.onlyCounts() && someEmpty) {
		content = nil
		for _, list := range lists {
			content = append(content, list.Raw)
		}
	}
	sum := sumOf(content)
	if p.seen[sum] {
		return errors.New("the page repeats an earlier one; check --next")
	}
	if tokens != nil && (a.saysMore || !a.saysNoMore) {
		p.nextPage = newBookmark(sum, tokens)
	}
	return nil
}

// tokens returns a token for each --next, or nil if they lead to no further page.
func (p *progress) tokens(a *answer) (tokens []string, err error) {
	leadsOn := p.onlyCounts()
	for _, n := range p.Next {
		token, found, err := n.token(p, &a.Item)
		if !found && !a.saysNoMore && a.statesError() {
			err = errStated
		}
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, token)
		leadsOn = leadsOn || n.step == 0 && token != ""
		if found {
			p.foundNext.Store(true)
		}
	}
	p.soughtNext.Store(true)
	if !leadsOn {
		return nil, nil
	}
	return tokens, nil
}

func sumOf(texts []string) uint64 { return xxhash.Sum64String(strings.Join(texts, "")) }
