package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/proxy"
	"github.com/thr/thr/throttle/pool"
)

type proxyOptions struct {
	budgetFlags
	pool       poolFlags
	attempts   attemptFlags
	client     clientFlags
	to, listen string
}

func newProxy(c *console.Console) *cobra.Command {
	o := &proxyOptions{}
	cmd := &cobra.Command{
		Use:   "proxy SPEC --to URL",
		Short: "Give any HTTP client a budget, or shield a server",
		Long: `Forward HTTP requests to one server, inside the budget. The proxy's own URL is
printed when it is ready; use that in place of the server's.

Each path has its own pool of workers, so a slow path holds up no other. SPEC
covers all paths together unless --by path is given. A request that finds the
queue full, or cannot go within --max-wait, gets 429 with Retry-After.`,
		Example: `  thr proxy 10/s --to https://api.example.com --listen 127.0.0.1:8080
  thr proxy 100/s --by path --max-wait 2s --to http://127.0.0.1:3000`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveNoFileComp),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	cmd.Flags().StringVar(&o.to, "to", "", "the server's `URL`")
	cmd.Flags().StringVar(&o.listen, "listen", "127.0.0.1:0", "the `[HOST:]PORT` to listen on; port 0 picks a free one")
	o.bind(cmd, true)
	o.pool.settings.JobsPerLane = 10
	o.pool.bindJobs(cmd, 512, "10 for each path")
	o.pool.bindQueue(cmd, 1000, pool.Drop)
	o.attempts.bind(cmd, 0, "none")
	o.client.bind(cmd)
	return cmd
}

func (o *proxyOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	if o.to == "" {
		return withHint(errors.New("missing --to"), "name the server, as in --to https://api.example.com")
	}
	to, err := fetch.ParseURL(o.to)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	if to.User != nil {
		return withHint(errors.New("--to: the proxy adds no credentials of its own"), "let each client send them")
	}
	sp, err := o.openAlone(cmd, c, args)
	if err != nil {
		return err
	}
	o.pool.apply(&sp.pool)
	sp.notices.logged = !c.Quiet
	transport, err := o.client.transport(sp, &o.attempts, 0)
	if err != nil {
		return err
	}
	transport.Base.DisableCompression = true // the client and the server settle that
	// A store that cannot be reached is an error now, not at the first request.
	if _, err := sp.pool.Limiter.Keys(cmd.Context()); err != nil {
		return err
	}
	if !strings.Contains(o.listen, ":") {
		o.listen = "127.0.0.1:" + o.listen
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}

	stop, drain := context.WithCancel(cmd.Context())
	abort, cutOff := context.WithCancel(cmd.Context())
	defer drain()
	defer cutOff()
	signals := watchSignals(func(_ syscall.Signal, again bool) {
		if drain(); again {
			cutOff()
		}
	})
	if _, err := fmt.Fprintf(c.Out, "http://%s\n", listener.Addr()); err != nil {
		return err
	}
	err = proxy.Serve(stop, abort, proxy.Config{Console: c, To: to, Pool: sp.pool, Pricer: sp.pricer, Transport: transport}, listener)
	if err == nil && signals.first() == syscall.SIGINT {
		return bySignal(syscall.SIGINT)
	}
	return err
}
