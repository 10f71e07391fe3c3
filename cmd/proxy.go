package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/cmd/internal/proxy"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

type proxyOptions struct {
	budgetFlags
	pool     poolFlags
	attempts attemptFlags
	client   clientFlags
	to       []string
	listen   string
}

func newProxy(c *console.Console) *cobra.Command {
	o := &proxyOptions{}
	cmd := &cobra.Command{
		Use:   "proxy SPEC --to URL [-- COMMAND [ARG...]]",
		Short: "Limit every request of a program, or shield a server",
		Long: `Run COMMAND, and keep every request that it and its children make to the
servers named with --to inside the budget, over HTTPS too. A request waits for
its slot, and is sent again if the server refuses it for rate. Other hosts are
not touched. The command needs no change if it obeys https_proxy; if it does
not, give it $THR_URL as its base URL. Calls to OpenAI, Anthropic and Gemini
pay windows in tokens by themselves, and with --price a window in money.

Without a command, thr prints a URL to use in place of the server's, and
forwards requests until it is stopped. Each path then has its own workers.

SPEC covers all requests together, unless --by host or --by path is given. One
that finds the queue full, or cannot go within --max-wait, gets 429.`,
		Example: `  thr proxy 60/1m --to https://api.example.com -- ./script.sh
  thr proxy '5 usd/ever' --name agent --price 3,15 \
    --to https://api.anthropic.com -- ./agent
  thr proxy 10/s --to https://api.example.com --listen 127.0.0.1:8080`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	cmd.Flags().StringArrayVar(&o.to, "to", nil, "the server's `URL`; with a command, repeat it for several")
	cmd.Flags().StringVar(&o.listen, "listen", "127.0.0.1:0", "the `[HOST:]PORT` to listen on; port 0 picks a free one")
	o.bind(cmd, true)
	o.bindMeter(cmd)
	o.pool.settings.JobsPerLane = 10
	o.pool.bindJobs(cmd, 512, "10 for each path; with a command, --jobs")
	o.pool.bindQueue(cmd, 1000, pool.Drop)
	o.attempts.bind(cmd, 0, "none")
	o.client.bind(cmd)
	return cmd
}

func (o *proxyOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	dash := cmd.ArgsLenAtDash()
	switch {
	case len(o.to) == 0:
		return text.WithHint(errors.New("missing --to"), "name the server before any --, as in --to https://api.example.com")
	case dash == len(args):
		return text.WithHint(errors.New("missing COMMAND"), "write it after --, or leave the -- out to get a URL")
	case dash >= 0 && cmd.Flags().Changed("listen"):
		return text.WithHint(errors.New("--listen does not go with a command"), "the command finds the proxy's address in $THR_URL")
	case dash >= 0:
		return o.wrap(cmd, c, args[:dash], args[dash:])
	case len(o.to) > 1:
		return text.WithHint(errors.New("several --to need a command"), "or start a proxy for each server, all with one --name")
	}
	sp, err := o.open(cmd, c, args, nil)
	if err != nil {
		if i := slices.IndexFunc(args, isProgram); i >= 0 {
			return text.WithHint(err, "write -- before "+args[i])
		}
		return err
	}
	sp.notices.logged = !c.Quiet
	defer noteSettled(c, sp.settle)
	defer sp.noteLearned(cmd.Context())
	config, err := o.config(cmd, sp)
	if err != nil {
		return err
	}
	return o.serve(cmd.Context(), config)
}

func isProgram(name string) bool {
	_, err := process.Find(name)
	return err == nil
}

func (o *proxyOptions) config(cmd *cobra.Command, sp *spender) (config proxy.Config, err error) {
	o.pool.apply(&sp.pool)
	config = proxy.Config{Console: sp.console, Pool: sp.pool, Pricer: sp.pricer, Meter: &sp.settle.Meter}
	config.Describe = func(d throttle.Decision) error { return text.WithHint(errors.New(sp.describe(d)), sp.hint(d)) }
	config.SplitLanes = !cmd.Flags().Changed("jobs-per-key") // a cap that the user gave covers all callers
	for _, given := range o.to {
		to, err := fetch.ParseURL(given)
		if err != nil {
			return config, fmt.Errorf("--to: %w", err)
		}
		if to.User != nil {
			return config, text.WithHint(errors.New("--to: the proxy adds no credentials of its own"), "let each client send them")
		}
		if strings.Contains(to.Host, "*") {
			return config, text.WithHint(errors.New("--to: a host cannot have a wildcard"), "name each server with its own --to")
		}
		config.To = append(config.To, to)
	}
	if config.Transport, err = o.client.transport(sp, &o.attempts); err != nil {
		return config, err
	}
	config.Transport.Base.DisableCompression = true // the client and the server settle that
	// A store that cannot be reached is an error now, not at the first request.
	_, err = sp.pool.Limiter.Keys(cmd.Context())
	return config, err
}

// serve stands in for the server until a signal comes.
func (o *proxyOptions) serve(ctx context.Context, config proxy.Config) error {
	if !strings.Contains(o.listen, ":") {
		o.listen = "127.0.0.1:" + o.listen
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}
	stop, drain := context.WithCancel(ctx)
	abort, cutOff := context.WithCancel(ctx)
	defer drain()
	defer cutOff()
	signals := watchSignals(func(_ syscall.Signal, again bool) {
		drain()
		if again {
			cutOff()
		}
	})
	if _, err := fmt.Fprintf(config.Console.Out, "http://%s\n", listener.Addr()); err != nil {
		return err
	}
	err = proxy.Serve(stop, abort, config, listener)
	if err == nil && signals.first() == syscall.SIGINT {
		return bySignal(syscall.SIGINT)
	}
	return err
}

// wrap runs the command behind a proxy of its own, and ends as it does.
func (o *proxyOptions) wrap(cmd *cobra.Command, c *console.Console, specArgs, argv []string) (err error) {
	command := &process.Settings{Argv: argv}
	if command.Path, err = process.Find(argv[0]); err != nil {
		return err
	}
	sp, err := o.open(cmd, c, specArgs, argv)
	if err != nil {
		return err
	}
	defer noteSettled(c, sp.settle)
	defer sp.noteLearned(cmd.Context())
	// The command chooses how many requests it makes at once.
	o.pool.settings.JobsPerLane = 0
	if !cmd.Flags().Changed("queue") {
		o.pool.settings.Queue = defaultQueue
	}
	config, err := o.config(cmd, sp)
	if err != nil {
		return err
	}
	for _, to := range config.To {
		if strings.Trim(to.Path, "/") != "" {
			c.Note(fmt.Sprintf("the limit covers all of %s, whatever the path; --by gives paths limits of their own", to.Host))
		}
	}

	// Starting the proxy here puts it inside runAttached's watch for signals,
	// so that none can leave the trust bundle behind.
	var wrapper *proxy.Wrapper
	ended := runAttached(cmd.Context(), c, command, func(ctx context.Context) (_ *throttle.Grant, err error) {
		// A command that catches a signal may still make requests.
		if wrapper, err = proxy.Wrap(context.WithoutCancel(ctx), config, os.Environ()); err != nil {
			return nil, err
		}
		command.Env = wrapper.Env
		return nil, ctx.Err()
	})
	if wrapper == nil {
		return ended
	}
	if err := wrapper.Close(); err != nil {
		c.Say(err.Error())
	}
	if status, ok := errors.AsType[*exit](ended); ok && status.signal == 0 {
		wrapper.NoteMissed()
	}
	return ended
}
