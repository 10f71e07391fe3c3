package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
)

const (
	formType = "application/x-www-form-urlencoded"
	jsonType = "application/json"
)

// A builder turns items into requests. It is safe for concurrent use, except for urlOf.
type builder struct {
	Flags
	headers  headerSource
	data     string // -d as it was given
	bodyType string
	to, body *item.Template
	base     *url.URL // --to, if it has no marks
	// marked lists the templates that have marks.
	marked []*item.Template
	// secrets are the credentials that are written in --to and -d.
	secrets []string
	list    listParser
}

// newBuilder reads the files that the flags name, and finds the marks.
func newBuilder(f Flags) (*builder, error) {
	f.To, f.Method = strings.TrimSpace(f.To), strings.TrimSpace(f.Method)
	marks := item.Marks{Names: true}
	if f.To != "" {
		marks.Whole = "{}" // otherwise a plain item is the URL, and is of no use in a mark
	}
	b := &builder{Flags: f, headers: headerSource{Flags: &f, marks: marks}, bodyType: formType}
	if err := b.headers.read(); err != nil {
		return nil, fmt.Errorf("-H: %w", err)
	}
	if err := b.setData(marks); err != nil {
		return nil, fmt.Errorf("-d: %w", err)
	}
	if err := b.setTo(marks); err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	}
	all := []*item.Template{b.to, b.body}
	for _, name := range slices.Sorted(maps.Keys(b.headers.set.marked)) {
		all = append(all, b.headers.set.marked[name]...)
	}
	b.marked = slices.DeleteFunc(all, func(t *item.Template) bool { return !t.Marked() })
	b.secrets = slices.Concat(text.Secrets(b.To), text.Secrets(text.Shorten(b.data, maxErrorBody)))
	if b.base != nil {
		// A webhook's or a bot's credential is a part of the path.
		b.secrets = append(b.secrets, tokensIn(strings.Split(b.base.Path, "/"))...)
	}
	return b, nil
}

func (b *builder) setTo(marks item.Marks) (err error) {
	if b.To == "" {
		return nil
	}
	if b.to, err = item.ParseTemplate(b.To, item.URL, marks); err != nil || b.to.GivesServer() {
		return err
	}
	b.base, err = ParseURL(b.To)
	return err
}

func (b *builder) setData(marks item.Marks) (err error) {
	parts := slices.Clone(b.Data)
	for i, part := range parts {
		var content []byte
		switch path, isFile := strings.CutPrefix(part, "@"); {
		case !isFile:
			continue
		case path == "-":
			content, err = io.ReadAll(b.Stdin)
		default:
			content, err = os.ReadFile(path)
		}
		if err != nil {
			return err
		}
		parts[i] = string(content)
	}
	b.data = strings.Join(parts, "&")
	if b.data == "" || !utf8.ValidString(b.data) {
		return nil // binary data has no marks
	}
	template := item.TrimBOM(b.data)
	syntax := syntaxOf(template, b.headers.set.fixed.Get("Content-Type"), marks)
	b.body, err = item.ParseTemplate(template, syntax, marks)
	if b.body.Marked() && syntax == item.JSON {
		b.bodyType = jsonType
	}
	return err
}

// syntaxOf says how the values in a body are escaped.
func syntaxOf(body, contentType string, marks item.Marks) item.Syntax {
	switch contentType := strings.ToLower(contentType); {
	case strings.HasPrefix(contentType, "multipart/"):
		return item.Multipart
	case item.SyntaxOfType(contentType) != item.Argument:
		return item.SyntaxOfType(contentType)
	case item.IsJSON(body, marks):
		return item.JSON
	case contentType == "" || strings.HasPrefix(contentType, formType):
		return item.Form
	}
	return item.Argument
}

// linesFillMarks reports whether a plain item is a value for marks, rather than a URL.
func (b *builder) linesFillMarks() bool { return b.to != nil && len(b.marked) > 0 }

// Format returns how the items are read.
func (b *builder) Format() item.Format {
	f := item.Format{Detect: true, Comments: !b.linesFillMarks(), URLs: !b.linesFillMarks() && !b.itemIsBody()}
	for _, t := range b.marked {
		f.Selectors = append(f.Selectors, t.Selectors()...)
	}
	return f
}

// urlOf returns where an item goes. Its errors never quote the item.
func (b *builder) urlOf(it *item.Item) (*url.URL, error) {
	own, err := b.ownParts(it)
	var to string
	if err == nil && b.to != nil {
		to, err = b.to.Fill(it)
	}
	switch {
	case err != nil:
		return nil, err
	case b.to.Marked():
		return b.list.parse(to)
	case b.base == nil && strings.HasPrefix(own.url, "/"):
		return nil, fmt.Errorf("%w; name its server with --to", errNotURL)
	case b.base == nil:
		return b.list.parse(own.url)
	case own.url == "":
		return b.base, nil
	}
	return b.relative(own.url)
}

// relative takes --to as a folder, and adds its query to the item's.
func (b *builder) relative(given string) (*url.URL, error) {
	folder, _, _ := strings.Cut(href(b.base), "?")
	if !strings.HasPrefix(given, "?") {
		folder = strings.TrimSuffix(folder, "/") + "/"
	}
	u, err := resolve(folder, given)
	if err != nil {
		return nil, err
	}
	if !sameServer(b.base, u) {
		return nil, errors.New("its URL is on another server than --to")
	}
	if u.RawQuery != "" && b.base.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += b.base.RawQuery
	u.User = cmp.Or(u.User, b.base.User)
	return u, nil
}

// firstRequest returns the item's first request.
func (b *builder) firstRequest(it *item.Item, to *url.URL, set *headerSet) (r request, err error) {
	own, _ := b.ownParts(it) // urlOf has reported any error
	r.method, r.body = cmp.Or(own.method, b.Method), b.data
	if r.header, err = set.fill(it); err != nil {
		return r, err
	}
	if err := r.addHeaders(own.headers); err != nil {
		return r, err
	}
	r.moveTo(to)
	bodyType := b.bodyType
	if b.body != nil {
		filled, err := b.body.Fill(it)
		if err != nil {
			return r, err
		}
		if b.body.Marked() {
			r.body = filled
		}
	}
	if own.bodyType != "" {
		r.body, bodyType = own.body, own.bodyType
	}
	if b.Data != nil || own.bodyType != "" {
		if _, given := r.header["Content-Type"]; !given {
			r.setHeader("Content-Type", bodyType)
		}
		r.method = cmp.Or(r.method, http.MethodPost)
	}
	r.method = strings.ToUpper(cmp.Or(r.method, http.MethodGet))
	if !httpguts.ValidHeaderFieldName(r.method) {
		return r, errors.New("the method may hold only letters")
	}
	return r, nil
}
