package fetch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/item"
)

// A Pick is a part of each answer that is written.
type Pick struct {
	name     string // empty if none was given
	selector *item.Selector
}

// ParsePick reads [NAME=]SELECTOR.
func ParsePick(flag string) (p Pick, err error) {
	p.name, flag = cutName(flag)
	p.selector, err = parseSelector(flag)
	return p, err
}

// column names the part in an object or a row.
func (p Pick) column() string {
	_, path, _ := strings.Cut(p.selector.String(), ":")
	return cmp.Or(p.name, path, p.selector.String())
}

// cutName divides NAME=RULE. An equals sign within a selector gives no name.
func cutName(flag string) (name, rule string) {
	name, rule, named := strings.Cut(flag, "=")
	if !named || strings.Contains(name, ":") {
		name, rule = "", flag
	}
	return strings.TrimSpace(name), strings.TrimSpace(rule)
}

func parseSelector(flag string) (*item.Selector, error) {
	s, err := item.ParseSelector(flag)
	if err != nil && !strings.Contains(flag, ":") {
		return nil, fmt.Errorf("unknown selector %q; for a field of the body, write json:%s", flag, strings.TrimPrefix(flag, "."))
	}
	return s, err
}

// from returns the part as compact JSON. Among pages, a null or a body with no
// value is an empty list.
func (p Pick) from(a *answer, paged bool) ([]byte, error) {
	value := p.selector.Value(&a.Item)
	if value.Type == gjson.Null {
		if a.statesError() {
			return nil, errStated
		}
		if paged && (a.noValues || value.Exists()) {
			return []byte("[]"), nil
		}
		return nil, fmt.Errorf("nothing at %s", p.selector)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(strings.ToValidUTF8(value.Raw, "\uFFFD")))
	return compact.Bytes(), err
}

// joinPicks returns what the picks found as one JSON value. That is an object, unless
// there is one pick with no name.
func (p *progress) joinPicks() []byte {
	if len(p.picked) == 1 && p.Picks[0].name == "" {
		return p.picked[0]
	}
	var fields [][]byte
	for i, part := range p.picked {
		fields = append(fields, fmt.Appendf(item.AppendJSONString(nil, p.Picks[i].column()), ":%s", part))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(",")))
}

// asLines returns an array's members a line each, or any other value as one line.
func asLines(value []byte) (lines []byte) {
	if value[0] != '[' {
		return append(value, '\n')
	}
	for member := range gjson.Parse(item.View(value).Text).Values() {
		lines = append(append(lines, member.Raw...), '\n')
	}
	return lines
}
