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

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/text"
)

const (
	urlRetries = 3
	stallTime  = 30 * time.Second
)

type urlsCommand struct {
	batchCommand
	client clientFlags
	fetch  fetch.Flags
}

func newURLs(streams *console.Console) *cobra.Command {
	c := &urlsCommand{}
	c.define(streams, c.run, &cobra.Command{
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
	})
	f := &c.fetch
	f.Agent = "thr/" + versionText()
	c.option("header,H", "send the header `'Name: value'`, or those in @FILE", repeated(&f.Headers, anyText))
	c.option("request,X", "use `METHOD` (default GET, or POST with a body)", into(&f.Method, anyText), "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
	c.option("data,d", "send `TEXT`, or the bytes of @FILE, as the body", repeated(&f.Data, anyText))
	c.option("user-agent,A", "send `NAME` as the User-Agent (default "+f.Agent+")", into(&f.Agent, anyText))
	c.option("to", "send items to `URL`, filling its marks such as {} or {name}", into(&f.To, parseTo))
	c.option("pick", "write the part of each answer at `[NAME=]SELECTOR`; several make an object", repeated(&f.Picks, fetch.ParsePick), "json:", "re:", "header:")
	c.toggle("csv", "write each item as a row, with its picks and its error", &f.CSV)
	c.option("next", "follow pages by `RULE`: "+fetch.NextHelp, repeated(&f.Next, fetch.ParseNext), "link", "json:", "page=+1")
	c.option("output-dir", "save each body as a file in `DIR`", into(&f.OutputDir, anyText))
	c.option("accept", "count these `STATUSES`, such as 404,410, as done", into(&c.settle.Accept, c.settle.Accept.ParseHTTP))
	c.client.bind(&c.spender)
	c.bindAttempts(urlRetries, "30s of silence, or 5m for a POST")
	c.bindBatch(16)
	return c.Command
}

// parseTo refuses an empty URL, which is usually a variable that was not set.
func parseTo(url string) (string, error) {
	if strings.TrimSpace(url) == "" {
		return "", errors.New("the URL is empty")
	}
	return url, nil
}

func (c *urlsCommand) run(args []string) error {
	in, err := c.openWithInput(args)
	if err != nil {
		return err
	}
	if in.UsesStdin() && slices.Contains(slices.Concat(c.fetch.Data, c.fetch.Headers), "@-") {
		return text.WithHint(errors.New("@- and the items cannot both come from standard input"), "name a file of items")
	}
	defer c.noteOutcome()
	c.fetch.Stdin, c.fetch.Accept, c.fetch.JSON = c.In, c.settle.Accept, c.json
	c.fetch.Resumable, c.fetch.Explain = c.given("resume"), c.Verbose
	f, err := fetch.New(c.fetch, c.batch.DryRun)
	if err != nil {
		return err
	}
	inFlight, cutOff := context.WithCancel(c.Context())
	defer cutOff()
	f.Context, f.Pricer, f.Meter = inFlight, &c.pricer, c.meter.Costs
	format := f.Format()
	format.Note = c.Note
	c.readFrom(in, format)
	s := &c.batch
	s.Job, s.Identity = f.Job(), f.Identity
	s.Ordered, s.Numbered = f.OutputDir == "" || f.JSON || f.CSV, f.OutputDir != ""
	if f.CSV {
		s.Header = f.Header
	}
	c.pool.Limiter.Budget().StartSlowly()
	if f.Transport, err = c.client.transport(&c.spender); err != nil {
		return err
	}
	f.Transport.Stall = stallTime
	err = runJobs(&c.batchCommand, f, func(syscall.Signal, time.Duration) { cutOff() })
	// Many servers leave the Link header out of a lone page, so cron is not told of that.
	if f.MissedNext() && (c.Watched() || !strings.EqualFold(f.Next[0].String(), "link")) {
		c.Note(fmt.Sprintf("--next %s found nothing in any response, so each item had one page", f.Next[0]))
	}
	return err
}
