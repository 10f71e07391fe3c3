package fetch

import (
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
)

// longestShown is how much of -d a job's description quotes.
const longestShown = 200

// Job describes what is asked for each item and what is written. It holds no
// credential, so a renewed token makes the same job.
func (b *builder) Job() string {
	words := []string{"urls"}
	add := func(given bool, flag ...string) {
		if given {
			words = append(words, flag...)
		}
	}
	add(b.Method != "", "-X", strings.ToUpper(b.Method))
	add(b.To != "", "--to", b.To)
	for _, header := range b.Headers {
		// A value under an unknown name may be a credential too.
		name, value, _ := strings.Cut(header, ":")
		add(!strings.HasPrefix(name, "@") && !text.IsSecretName(name), "-H", name+": "+digest(value))
	}
	data := text.Redact(b.data)
	if len(data) > longestShown {
		data = text.Shorten(data, longestShown) + digest(data)
	}
	add(b.Data != nil, "-d", data)
	for _, n := range b.Next {
		add(true, "--next", n.flag)
	}
	for _, p := range b.Picks {
		add(true, "--pick", p.column()+"="+p.selector.String())
	}
	add(b.JSON, "--json")
	add(b.CSV, "--csv")
	add(b.OutputDir != "", "--output-dir")
	return text.Command(words)
}

// digest tells texts apart, and is too short to give one away.
func digest(s string) string { return fmt.Sprintf("#%06x", xxhash.Sum64String(s)>>40) }

// Identity returns what an item puts into its request, whatever the input's layout.
func (b *builder) Identity(it *item.Item) string {
	own, _ := b.ownParts(it) // an item with an error is never done
	values := []string{own.url, own.method, item.Canonical(own.headers.Raw), item.Canonical(own.body)}
	for _, t := range b.marked {
		selectors := t.Selectors()
		if len(t.Values(it)) > len(selectors) {
			values = append(values, it.Canonical()) // a mark stands for the whole item
		}
		for _, s := range selectors {
			values = append(values, item.Canonical("["+s.Value(it).Raw+"]"))
		}
	}
	return fmt.Sprintf("%q", values)
}
