package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/text"
)

const (
	urlRetries = 3
	stallTime  = 30 * time.Second
)

type urlsOptions struct {
	batchFlags
	client clientFlags
	fetch  fetch.Flags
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
for its place, and --dry-run shows the result. With -X POST and no marks, a row
or object is itself the JSON body.

thr obeys Retry-After and the quota that a server reports, on top of SPEC. Every
retry and every redirect spends a slot.`,
		Example: `  thr urls 60/1m,600/1h < urls.txt
  thr urls unlimited -H @token.txt --json urls.txt
  thr urls 1/2s --by host --output-dir pages --resume pages.log urls.txt
  thr urls 1/s --to 'https://geo.example/find?q={address}' \
    --pick lat=json:0.lat --csv rows.csv
  thr urls 50/1m --next link --pick json:@this --resume export.log < repos.txt
  thr urls '200k tokens/1m,20 usd/1d' --name llm --price 2.5,10 \
    --to https://api.openai.com batch.jsonl`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.fetch.Headers, "header", "H", nil, "send the header `'Name: value'`, or those in @FILE")
	flags.StringVarP(&o.fetch.Method, "request", "X", "", "use `METHOD` (default GET, or POST with a body)")
	flags.StringArrayVarP(&o.fetch.Data, "data", "d", nil, "send `TEXT`, or the bytes of @FILE, as the body")
	flags.StringVarP(&o.fetch.Agent, "user-agent", "A", "thr/"+versionText(), "send `NAME` as the User-Agent")
	flags.Var(parsed(&o.fetch.To, parseTo, ""), "to", "send items to `URL`, filling its marks such as {} or {name}")
	flags.Var(repeated(&o.fetch.Picks, fetch.ParsePick), "pick", "write the part of each answer at `[NAME=]SELECTOR`; several make an object")
	flags.BoolVar(&o.fetch.CSV, "csv", false, "write each item as a row, with its picks and its error")
	flags.Var(repeated(&o.fetch.Next, fetch.ParseNext), "next", "follow pages by `RULE`: "+fetch.NextHelp)
	flags.StringVar(&o.fetch.OutputDir, "output-dir", "", "save each body as a file in `DIR`")
	flags.Var(parsed(&o.settle.Accept, o.settle.Accept.ParseHTTP, ""), "accept", "count these `STATUSES`, such as 404,410, as done")
	o.client.bind(cmd)
	o.attempts.bind(cmd, urlRetries, "30s of silence, or 5m for a POST")
	o.bind(cmd, 16)
	o.bindMeter(cmd)
	completeFlag(cmd, "request", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
	completeFlag(cmd, "pick", "json:", "re:", "header:")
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
	// A row has room for neither a record nor several pages.
	if err := cmp.Or(exclusive(cmd.Flags(), "csv", "json"), exclusive(cmd.Flags(), "csv", "next")); err != nil {
		return err
	}
	sp, in, err := o.openWithInput(cmd, c, args)
	if err != nil {
		return err
	}
	if in.UsesStdin() && slices.Contains(slices.Concat(o.fetch.Data, o.fetch.Headers), "@-") {
		return text.WithHint(errors.New("@- and the items cannot both come from standard input"), "name a file of items")
	}
	defer noteSettled(c, sp.settle)
	defer sp.noteLearned(cmd.Context())
	o.fetch.Stdin, o.fetch.Accept, o.fetch.JSON = c.In, o.settle.Accept, o.json
	o.fetch.Resumable, o.fetch.Explain = o.resume != "", c.Verbose
	f, err := fetch.New(o.fetch, o.dryRun)
	if err != nil {
		return err
	}
	inFlight, cutOff := context.WithCancel(cmd.Context())
	defer cutOff()
	f.Context, f.Pricer, f.Meter = inFlight, sp.pricer, sp.settle.Meter.Costs
	format := f.Format()
	format.Note = c.Note
	s := o.settings(sp, o.source(in, format))
	s.Job, s.Identity = f.Job(), f.Identity
	s.Ordered, s.Numbered = f.OutputDir == "" || f.JSON || f.CSV, f.OutputDir != ""
	if f.CSV {
		s.Header = f.Header
	}
	sp.pool.Limiter.Budget().StartSlowly()
	if f.Transport, err = o.client.transport(sp, &o.attempts); err != nil {
		return err
	}
	f.Transport.Stall = stallTime
	err = runJobs(cmd.Context(), sp, s, f, func(syscall.Signal, time.Duration) { cutOff() })
	// Many servers leave the Link header out of a lone page, so cron is not told of that.
	if f.MissedNext() && (c.Watched() || !strings.EqualFold(f.Next[0].String(), "link")) {
		c.Note(fmt.Sprintf("--next %s found nothing in any response, so each item had one page", f.Next[0]))
	}
	return err
}
