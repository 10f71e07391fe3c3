package cmd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/item"
)

const (
	urlRetries = 3
	stallTime  = 30 * time.Second
)

type urlsOptions struct {
	batchFlags
	client                   clientFlags
	headers, data            []string
	method, agent, outputDir string
	accept                   []int
}

func newURLs(c *console.Console) *cobra.Command {
	o := &urlsOptions{}
	cmd := &cobra.Command{
		Use:   "urls SPEC [FILE...]",
		Short: "Fetch a list of URLs",
		Long: `Fetch each item, and write the bodies to standard output in input order.

An item is a URL, or a JSON object with "url" and optionally "method",
"headers", "body" and "id". Blank lines and lines that start with # are skipped.

thr obeys Retry-After and the quota that a server reports, on top of SPEC. Every
retry and every redirect spends a slot.`,
		Example: `  thr urls 60/1m,600/1h < urls.txt
  thr urls unlimited -H @token.txt --json urls.txt
  thr urls 1/2s --by host --output-dir pages --resume pages.log urls.txt
  thr urls '500/1m,90k tokens/1m' --cost tokens=json:body.max_tokens batch.jsonl`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "send the header `'Name: value'`, or those in @FILE")
	flags.StringVarP(&o.method, "request", "X", "", "use `METHOD` (default GET, or POST with a body)")
	flags.StringArrayVarP(&o.data, "data", "d", nil, "send `TEXT`, or the bytes of @FILE, as the body")
	flags.StringVarP(&o.agent, "user-agent", "A", "thr/"+versionText(), "send `NAME` as the User-Agent")
	flags.StringVar(&o.outputDir, "output-dir", "", "save each body as a file in `DIR`")
	flags.Var(parsed(&o.accept, o.parseAccept, ""), "accept", "count these `STATUSES`, such as 404,410, as done")
	o.client.bind(cmd)
	o.attempts.bind(cmd, urlRetries, "30s of silence, or 5m for a POST")
	o.bind(cmd, 16)
	completeFlag(cmd, "request", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
	return cmd
}

func (o *urlsOptions) parseAccept(list string) ([]int, error) {
	statuses := o.accept
	for word := range strings.SplitSeq(list, ",") {
		status, err := between(200, 599)(word)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func (o *urlsOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	defaults, err := o.defaults()
	if err != nil {
		return err
	}
	sp, in, err := o.openWithInput(cmd, c, args, "urls")
	if err != nil {
		return err
	}
	s := o.settings(sp, func(yield func(item.Item) error) error {
		return in.Read(item.Format{NUL: o.nul, Comments: true}, yield)
	})
	inFlight, cutOff := context.WithCancel(cmd.Context())
	defer cutOff()
	f := &fetch.Fetcher{Context: inFlight, Defaults: defaults, Pricer: sp.pricer, Accept: o.accept, JSON: o.json, Explain: c.Verbose, Probe: 300 * time.Millisecond}
	if len(sp.windows) == 0 {
		f.Probe = 10 * time.Second // the server's word is all there is to go by
	}
	if f.Transport, err = o.client.transport(sp, &o.attempts, urlRetries); err != nil {
		return err
	}
	f.Transport.Stall = stallTime
	if s.Ordered = o.outputDir == "" || o.json; o.outputDir != "" {
		s.Numbered = true
		if f.Folder, err = fetch.NewFolder(o.outputDir, &defaults); err != nil {
			return fmt.Errorf("--output-dir: %w", err)
		}
	}
	return runJobs(cmd.Context(), sp, o.resume, s, f, func(syscall.Signal, time.Duration) { cutOff() })
}

func (o *urlsOptions) defaults() (fetch.Defaults, error) {
	d := fetch.Defaults{Method: strings.TrimSpace(o.method), Header: http.Header{}}
	for _, given := range o.headers {
		if err := addHeaders(d.Header, given); err != nil {
			return d, fmt.Errorf("-H: %w", err)
		}
	}
	for name, value := range map[string]string{"User-Agent": o.agent, "Accept": "*/*"} {
		if d.Header[name] != nil {
			continue
		}
		if err := fetch.AddHeader(d.Header, name, value); err != nil {
			return d, err
		}
	}
	parts := make([]string, len(o.data))
	for i, part := range o.data {
		if path, isFile := strings.CutPrefix(part, "@"); isFile {
			content, err := os.ReadFile(path)
			if err != nil {
				return d, fmt.Errorf("-d: %w", err)
			}
			part = string(content)
		}
		parts[i] = part
	}
	if len(parts) > 0 {
		d.Body = new(strings.Join(parts, "&"))
	}
	return d, nil
}

// addHeaders never quotes a header in an error, since it may be a bare token.
func addHeaders(h http.Header, given string) error {
	add := func(line string) error {
		name, value, found := strings.Cut(line, ":")
		if !found {
			name, found = strings.CutSuffix(line, ";") // curl's way to send an empty one
		}
		if !found {
			return errors.New("a header is written as 'Name: value', and a file of them as @FILE")
		}
		return fetch.AddHeader(h, name, value)
	}
	path, isFile := strings.CutPrefix(given, "@")
	if !isFile {
		return add(given)
	}
	in, err := item.NewInput([]string{path}, os.Stdin)
	if err != nil {
		return err
	}
	return in.Read(item.Format{Comments: true}, func(it item.Item) error {
		if err := errors.Join(it.Err, add(it.Text)); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, it.Line, err)
		}
		return nil
	})
}
