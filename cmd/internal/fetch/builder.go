package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/thr/thr/cmd/internal/item"
)

const (
	formType = "application/x-www-form-urlencoded"
	jsonType = "application/json"
)

// Flags are what the command line says about every request.
type Flags struct {
	To, Method, Agent string
	Headers, Data     []string
	// Fields means that the items are known to be rows or objects, so {name} is a mark.
	Fields bool
	// Stdin is what @- reads.
	Stdin *os.File
}

// A Builder turns items into requests. Only addressOf is not safe for concurrent use.
type Builder struct {
	method   string
	headers  headerSource
	data     *string // -d as it was given
	body     *item.Template
	bodyType string
	to       *item.Template
	base     address // --to, if it has no marks
	resolver resolver
	secrets  flagSecrets
}

// NewBuilder reads the files that the flags name, and finds the marks.
func NewBuilder(f Flags) (b *Builder, err error) {
	marks := item.Marks{Names: f.To != "" || f.Fields}
	if f.To != "" {
		marks.Whole = "{}" // otherwise a plain item is the URL, and is of no use in a mark
	}
	b = &Builder{method: strings.TrimSpace(f.Method), bodyType: formType}
	b.headers = headerSource{given: f.Headers, agent: f.Agent, marks: marks, stdin: f.Stdin}
	if err := b.headers.load(); err != nil {
		return nil, fmt.Errorf("-H: %w", err)
	}
	if err := b.setData(f, marks); err != nil {
		return nil, fmt.Errorf("-d: %w", err)
	}
	if err := b.setTo(f.To, marks); err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	}
	b.secrets = findSecrets(b.base, b.data)
	return b, nil
}

func (b *Builder) setTo(to string, marks item.Marks) (err error) {
	switch {
	case to == "":
		return nil
	case !strings.Contains(to, "://"):
		return errNotURL
	}
	if b.to, err = item.ParseTemplate(strings.TrimSpace(to), item.URL, marks); err == nil {
		b.base, err = resolve("", to)
	}
	return err
}

func (b *Builder) setData(f Flags, marks item.Marks) (err error) {
	if len(f.Data) == 0 {
		return nil
	}
	parts := slices.Clone(f.Data)
	for i, part := range parts {
		var content []byte
		switch path, isFile := strings.CutPrefix(part, "@"); {
		case !isFile:
			continue
		case path == "-":
			content, err = io.ReadAll(f.Stdin)
		default:
			content, err = os.ReadFile(path)
		}
		if parts[i] = string(content); err != nil {
			return err
		}
	}
	data := strings.Join(parts, "&")
	if b.data = &data; !utf8.ValidString(data) {
		return nil // binary data has no marks
	}
	text := strings.TrimPrefix(data, "\uFEFF")
	syntax := syntaxOf(text, b.headers.set.fixed.Get("Content-Type"), marks)
	if b.body, err = item.ParseTemplate(text, syntax, marks); err != nil || !b.body.Marked() {
		b.body = nil
	} else if syntax == item.JSON {
		b.bodyType = jsonType
	}
	return err
}

// syntaxOf says how the values in a body are escaped.
func syntaxOf(body, contentType string, marks item.Marks) item.Syntax {
	switch contentType = strings.ToLower(contentType); {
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

func (b *Builder) templates() (all []*item.Template) {
	for _, t := range []*item.Template{b.to, b.body} {
		if t.Marked() {
			all = append(all, t)
		}
	}
	for _, m := range b.headers.current().marked {
		all = append(all, m.template)
	}
	return all
}

// fills reports whether a plain item is a value for marks, rather than a URL.
func (b *Builder) fills() bool { return b.to.Marked() || b.to != nil && len(b.templates()) > 0 }

// Format returns how the items are read.
func (b *Builder) Format() item.Format {
	f := item.Format{Detect: true, Comments: !b.fills()}
	if !b.fills() {
		f.Columns = []string{"url"}
	}
	for _, t := range b.templates() {
		f.Columns = append(f.Columns, t.Columns()...)
	}
	return f
}

// addressOf returns where an item goes. Its errors never quote the item.
func (b *Builder) addressOf(it *item.Item) (address, error) {
	if it.IsObject() && !it.Row {
		if err := item.CheckJSON(it.Text); err != nil {
			return "", err
		}
	}
	if b.to.Marked() {
		filled, err := b.to.Fill(it)
		if err != nil {
			return "", err
		}
		return b.resolver.resolve(filled)
	}
	given, err := b.urlIn(it)
	switch {
	case err != nil:
		return "", err
	case b.base == "" && strings.HasPrefix(given, "/"):
		return "", fmt.Errorf("%w; name its server with --to", errNotURL)
	case b.base == "":
		return b.resolver.resolve(given)
	case given == "":
		return b.base, nil
	}
	return b.relative(given)
}

// urlIn returns the item's own URL, or "" if it goes to --to itself.
func (b *Builder) urlIn(it *item.Item) (string, error) {
	if !it.IsObject() {
		given, _, _ := strings.Cut(it.Text, " #") // a comment
		if given = strings.TrimSpace(given); b.fills() {
			return "", nil
		} else if strings.Contains(given, "\t") {
			return "", errors.New("a URL cannot hold a tab; read columns with --input csv")
		}
		return given, nil
	}
	if b.to != nil && b.uses("url") {
		return "", nil
	}
	given, err := stringField(it, "url")
	if err == nil && given == "" && (b.to == nil || it.Row && !b.fills()) {
		return "", errors.New(`the item has no "url"`)
	}
	return given, err
}

// uses reports whether a mark stands for the named field, which makes it data.
func (b *Builder) uses(name string) bool {
	return slices.ContainsFunc(b.templates(), func(t *item.Template) bool { return t.Uses(name) })
}

// hasOwnURL reports whether an object says where it goes, and so is a request.
func (b *Builder) hasOwnURL(it *item.Item) bool {
	if b.to.Marked() {
		return false
	}
	given, _ := b.urlIn(it) // addressOf has reported any error
	return given != ""
}

func stringField(it *item.Item, name string) (string, error) {
	value := it.Field(name)
	if value.Type != gjson.String && value.Type != gjson.Null {
		return "", fmt.Errorf("%q must be a JSON string", name)
	}
	return strings.TrimSpace(value.Str), nil
}

// relative takes --to as a folder, and adds its query to the item's.
func (b *Builder) relative(given string) (address, error) {
	base := b.base.parts()
	query := base.query
	folder := strings.TrimSuffix(string(b.base), query)
	if !strings.HasSuffix(base.path, "/") && !strings.HasPrefix(given, "?") {
		folder += "/"
	}
	a, err := resolve(address(folder), given)
	switch {
	case err != nil:
		return "", err
	case !sameServer(b.base, a):
		return "", errors.New("its URL is on another server than --to")
	case len(query) > 1 && strings.Contains(string(a), "?"):
		query = "&" + query[1:]
	}
	return a + address(query), nil
}

// build returns the item's first request.
func (b *Builder) build(it *item.Item, to address, set *headerSet) (r request, err error) {
	r = request{method: b.method, address: to, body: b.data}
	if r.header, err = set.fill(it); err != nil {
		return r, err
	}
	bodyType := formType
	if b.body != nil {
		filled, err := b.body.Fill(it)
		if err != nil {
			return r, err
		}
		if filled != *b.data {
			r.body, bodyType = &filled, b.bodyType
		}
	}
	// An item that only fills the URL or the body is data, and a column named
	// "method" must not decide what is done. -X says that a body is meant.
	isData := b.to.Marked() || b.body != nil
	if it.IsObject() && (!isData || b.hasOwnURL(it)) {
		if err := r.setFrom(it, b.uses("method")); err != nil {
			return r, err
		}
	}
	if it.IsObject() && (!isData || b.data == nil && b.method != "" && !strings.EqualFold(b.method, http.MethodGet)) {
		if body := it.Field("body"); body.Type == gjson.String && (body.Str != "" || !it.Row) {
			r.body = &body.Str
		} else if body.Type != gjson.String && body.Type != gjson.Null {
			r.body, bodyType = &body.Raw, jsonType
		}
	}
	if r.body != nil {
		if _, given := r.header["Content-Type"]; !given {
			r.header = withHeader(r.header, "Content-Type", bodyType)
		}
		r.method = cmp.Or(r.method, http.MethodPost)
	}
	if r.method = strings.ToUpper(cmp.Or(r.method, http.MethodGet)); !httpguts.ValidHeaderFieldName(r.method) {
		return r, errors.New("the method may hold only letters")
	}
	return r, nil
}

// setFrom applies an object's method and headers.
func (r *request) setFrom(it *item.Item, methodIsData bool) error {
	if !methodIsData {
		method, err := stringField(it, "method")
		if err != nil {
			return err
		}
		r.method = cmp.Or(method, r.method)
	}
	headers := it.Field("headers")
	if headers.Type == gjson.Null || it.Row {
		return nil
	}
	if !headers.IsObject() {
		return errors.New(`"headers" must be a JSON object`)
	}
	r.header = r.header.Clone()
	for name, value := range headers.All() {
		r.header.Del(strings.TrimSpace(name.Str))
		if value.Type == gjson.Null {
			continue
		}
		if err := addHeader(r.header, name.Str, value.String()); err != nil {
			return err
		}
	}
	return nil
}
