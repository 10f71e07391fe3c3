package cmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
)

const (
	urlRetries = 3
	stallTime  = 30 * time.Second
	csvHint    = "for CSV, add --input csv"
)

type urlsOptions struct {
	batchFlags
	client    clientFlags
	request   fetch.Flags
	pick      *item.Selector
	next      *fetch.Next
	outputDir string
}

func newURLs(c *console.Console) *cobra.Command {
	o := &urlsOptions{}
	cmd := &cobra.Command{
		Use:   "urls SPEC [FILE...]",
		Short: "Fetch a list of URLs",
		Long: `Fetch each item, and write the bodies to standard output in input order.

An item is a URL, or a CSV row or JSON object with "url" and optionally "method",
"headers", "body" and "id". With --to it may be any data: {} stands for the
item and {name} for a column or field, in --to, -d and -H. Each value is escaped
for its place, and --dry-run shows the result.

thr obeys Retry-After and the quota that a server reports, on top of SPEC. Every
retry and every redirect spends a slot.`,
		Example: `  thr urls 60/1m,600/1h < urls.txt
  thr urls unlimited -H @token.txt --json urls.txt
  thr urls 1/2s --by host --output-dir pages --resume pages.log urls.txt
  thr urls 1/s --to 'https://geo.example/find?q={address}' --pick json:0.lat rows.csv
  thr urls 50/1m --next link --pick json:@this --resume export.log < repos.txt
  thr urls '500/1m,90k tokens/1m' --cost tokens=json:body.max_tokens batch.jsonl`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.request.Headers, "header", "H", nil, "send the header `'Name: value'`, or those in @FILE")
	flags.StringVarP(&o.request.Method, "request", "X", "", "use `METHOD` (default GET, or POST with a body)")
	flags.StringArrayVarP(&o.request.Data, "data", "d", nil, "send `TEXT`, or the bytes of @FILE, as the body")
	flags.StringVarP(&o.request.Agent, "user-agent", "A", "thr/"+versionText(), "send `NAME` as the User-Agent")
	flags.Var(parsed(&o.request.To, parseTo, ""), "to", "send items to `URL`, filling its marks such as {} or {name}")
	flags.Var(parsed(&o.pick, fetch.ParseBodySelector, ""), "pick", "write the part of each body at `SELECTOR` as JSON lines")
	flags.Var(parsed(&o.next, fetch.ParseNext, ""), "next", "follow pages by `RULE`: "+fetch.NextHelp)
	flags.StringVar(&o.outputDir, "output-dir", "", "save each body as a file in `DIR`")
	flags.Var(parsed(&o.settle.Accept, o.settle.Accept.ParseHTTP, ""), "accept", "count these `STATUSES`, such as 404,410, as done")
	o.client.bind(cmd)
	o.attempts.bind(cmd, urlRetries, "30s of silence, or 5m for a POST")
	o.bind(cmd, 16)
	completeFlag(cmd, "request", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
	completeFlag(cmd, "pick", "json:", "re:")
	completeFlag(cmd, "next", "link", "json:", "page=+1")
	return cmd
}

// parseTo refuses an empty URL, which is usually a variable that was not set.
func parseTo(url string) (string, error) {
	if strings.TrimSpace(url) == "" {
		return "", errors.New("the URL is empty")
	}
	return url, nil
}

func (o *urlsOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	sp, in, err := o.openWithInput(cmd, c, args)
	if err != nil {
		return err
	}
	if in.UsesStdin() && slices.Contains(slices.Concat(o.request.Data, o.request.Headers), "@-") {
		return text.WithHint(errors.New("@- and the items cannot both come from standard input"), "name a file of items")
	}
	o.request.Stdin = c.In
	o.request.Fields = o.input == item.JSONValues || in.HasCSV(item.Format{Kind: o.input, Detect: true, NUL: o.nul})
	defer noteUnfound(c, sp.settle)
	builder, err := fetch.NewBuilder(o.request)
	if err != nil {
		return err
	}
	s := o.settings(sp, o.checkLines(c, builder.Format(), o.source(in, builder.Format())))
	inFlight, cutOff := context.WithCancel(cmd.Context())
	defer cutOff()
	f := &fetch.Fetcher{
		Context: inFlight, Builder: builder, Pricer: sp.pricer, Accept: o.settle.Accept, Pick: o.pick, Next: o.next,
		JSON: o.json, Explain: c.Verbose,
	}
	sp.pool.Limiter.Budget().StartSlowly()
	if o.client.insecure { // in parallel, -k keeps the order
		c.Note("-k turns certificate checks off; output keeps its order without it")
	}
	if f.Transport, err = o.client.transport(sp, &o.attempts); err != nil {
		return err
	}
	f.Transport.Stall = stallTime
	if s.Ordered = o.outputDir == "" || o.json; o.outputDir != "" && !o.dryRun {
		s.Numbered = true
		if f.Folder, err = fetch.NewFolder(o.outputDir, builder); err != nil {
			return fmt.Errorf("--output-dir: %w", err)
		}
	}
	truncated := pipe.Truncated(c.Out)
	err = runJobs(cmd.Context(), sp, o.resume, s, f, func(syscall.Signal, time.Duration) { cutOff() })
	switch at, missed := f.MissedNext(); {
	case missed && at != nil:
		c.Note(fmt.Sprintf("--next found nothing at %s in any response, so each item had one page", at))
	case missed && c.Watched(): // many servers leave the header out of a lone page
		c.Note("no response had a Link header, so each item had one page")
	}
	if truncated && s.Ordered && sp.progress.Resumed.Load() > 0 {
		c.Note("the output file lacks the items that were done earlier; append with >> to keep them")
	}
	return err
}

// checkLines looks at plain items, in case CSV is being read as lines. It only notes
// a comma in a URL, since it may belong there.
func (o *urlsOptions) checkLines(c *console.Console, format item.Format, source batch.Source) batch.Source {
	if o.input != item.ByExtension || o.nul {
		return source
	}
	first, noted, isURL := true, false, format.Comments
	return func(yield func(item.Item) error) error {
		return source(func(it item.Item) error {
			path, _, _ := strings.Cut(it.Text, "?")
			switch {
			case it.IsObject() || it.Err != nil:
			case first && !isURL && len(format.Columns) > 0:
				return text.WithHint(fmt.Errorf("{%s} names a column or a field, and the input is plain lines", format.Columns[0]), csvHint)
			case first && isURL && isHeader(path):
				return text.WithHint(errors.New("the input starts with a header, not a URL"), csvHint)
			case !noted && isURL && strings.ContainsAny(path, ",;"):
				noted = true
				c.Note(it.Where() + " is read as one URL; if it has columns, add --input csv (--input lines hides this note)")
			}
			first = false
			return yield(it)
		})
	}
}

func isHeader(line string) bool {
	cells := strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return strings.ContainsRune(",;\t\" ", r) })
	return len(cells) > 1 && slices.Contains(cells, "url") && !strings.Contains(line, "/")
}
