package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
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

// pathJobs is the default of --jobs-per-key without a command. A command chooses how many requests it makes at once.
const pathJobs = 10

type proxyCommand struct {
	spender
	client clientFlags
	to     []*url.URL
	listen string
}

func newProxy(streams *console.Console) *cobra.Command {
	c := &proxyCommand{listen: "127.0.0.1:0"}
	c.define(streams, c.run, &cobra.Command{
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
	})
	c.option("to", "the server's `URL`; with a command, repeat it for several", repeated(&c.to, parseServer))
	c.option("listen", "the `[HOST:]PORT` to listen on; port 0 picks a free one (default "+c.listen+")", into(&c.listen, anyText))
	c.bindBudget(true)
	c.bindJobs(512, "10 for each path; with a command, --jobs")
	c.bindQueue(1000, pool.Drop)
	c.bindAttempts(0, "none")
	c.client.bind(&c.spender)
	return c.Command
}

func parseServer(value string) (*url.URL, error) {
	to, err := fetch.ParseURL(value)
	switch {
	case err != nil:
	case to.User != nil:
		err = text.WithHint(errors.New("the proxy adds no credentials of its own"), "let each client send them")
	case strings.Contains(to.Host, "*"):
		err = text.WithHint(errors.New("a host cannot have a wildcard"), "name each server with its own --to")
	}
	return to, err
}

func (c *proxyCommand) run(args []string) error {
	dash := c.ArgsLenAtDash()
	switch {
	case len(c.to) == 0:
		return text.WithHint(errors.New("missing --to"), "name the server before any --, as in --to https://api.example.com")
	case dash == len(args):
		return text.WithHint(errors.New("missing COMMAND"), "write it after --, or leave the -- out to get a URL")
	case dash >= 0 && c.given("listen"):
		return text.WithHint(errors.New("--listen does not go with a command"), "the command finds the proxy's address in $THR_URL")
	case dash >= 0:
		return c.wrap(args[:dash], args[dash:])
	case len(c.to) > 1:
		return text.WithHint(errors.New("several --to need a command"), "or start a proxy for each server, all with one --name")
	}
	c.pool.JobsPerLane, c.notices.logged = cmp.Or(c.pool.JobsPerLane, pathJobs), !c.Quiet
	config, err := c.configure(args, nil)
	if err != nil {
		if i := slices.IndexFunc(args, isProgram); i >= 0 {
			return text.WithHint(err, "write -- before "+args[i])
		}
		return err
	}
	defer c.noteOutcome()
	return c.serve(config)
}

func isProgram(name string) bool {
	_, err := process.Find(name)
	return err == nil
}

// configure opens the budget, as open does, and returns the proxy's settings.
func (c *proxyCommand) configure(words, argv []string) (config proxy.Config, err error) {
	if err := c.open(words, argv); err != nil {
		return config, err
	}
	config = proxy.Config{Console: c.Console, Pool: c.pool, Pricer: &c.pricer, Meter: c.meter, To: c.to, Describe: c.refused}
	config.SplitLanes = !c.given("jobs-per-key") // a cap that the user gave covers all callers
	if config.Transport, err = c.client.transport(&c.spender); err != nil {
		return config, err
	}
	config.Transport.Base.DisableCompression = true // the client and the server settle that
	// A store that cannot be reached is an error now, not at the first request.
	_, err = c.pool.Limiter.Keys(c.Context())
	return config, err
}

// serve stands in for the server until a signal comes.
func (c *proxyCommand) serve(config proxy.Config) error {
	if !strings.Contains(c.listen, ":") {
		c.listen = "127.0.0.1:" + c.listen
	}
	listener, err := net.Listen("tcp", c.listen)
	if err != nil {
		return err
	}
	stop, drain := context.WithCancel(c.Context())
	abort, cutOff := context.WithCancel(c.Context())
	defer drain()
	defer cutOff()
	signals := watchSignals(func(_ syscall.Signal, again bool) {
		drain()
		if again {
			cutOff()
		}
	})
	if _, err := fmt.Fprintf(c.Out, "http://%s\n", listener.Addr()); err != nil {
		return err
	}
	err = proxy.Serve(stop, abort, config, listener)
	if err == nil && signals.first() == syscall.SIGINT {
		return bySignal(syscall.SIGINT)
	}
	return err
}

// wrap runs the command behind a proxy of its own, and ends as it does.
func (c *proxyCommand) wrap(words, argv []string) error {
	path, err := process.Find(argv[0])
	if err != nil {
		return err
	}
	if !c.given("queue") {
		c.pool.Queue = defaultQueue
	}
	config, err := c.configure(words, argv)
	if err != nil {
		return err
	}
	defer c.noteOutcome()
	for _, to := range c.to {
		if strings.Trim(to.Path, "/") != "" {
			c.Note(fmt.Sprintf("the limit covers all of %s, whatever the path; --by gives paths limits of their own", to.Host))
		}
	}

	// Starting the proxy here puts it inside runAttached's watch for signals,
	// so that none can leave the trust bundle behind.
	var wrapper *proxy.Wrapper
	child := &process.Settings{Path: path, Argv: argv}
	ended := c.runAttached(child, func(ctx context.Context) (_ *throttle.Grant, err error) {
		// A command that catches a signal may still make requests.
		if wrapper, err = proxy.Wrap(context.WithoutCancel(ctx), config, os.Environ()); err != nil {
			return nil, err
		}
		child.Env = wrapper.Env
		return nil, ctx.Err()
	})
	if wrapper == nil {
		return ended
	}
	if err := wrapper.Close(); err != nil {
		c.Say(err.Error())
	}
	if end, ok := errors.AsType[*exit](ended); ok && end.signal == 0 {
		wrapper.NoteMissed()
	}
	return ended
}
