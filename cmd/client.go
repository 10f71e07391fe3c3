package cmd

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/cmd/internal/settle"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/httplimit"
)

const connectTimeout = 30 * time.Second

// pacedBytes is what a request costs beforehand in a window of bytes, which its bodies pay as they go.
var pacedBytes, _ = item.ParseCost("bytes=0")

// clientFlags set how urls and proxy talk to servers.
type clientFlags struct {
	cacert                string
	insecure, retryUnsafe bool
	limitedIf             limitedIf
}

// limitedIf is how the user says that a server refuses: by a pattern for its body, or by statuses.
type limitedIf struct {
	body     *regexp.Regexp
	statuses settle.Statuses
}

var statusList = regexp.MustCompile(`(?i)^\s*\d[\dx]{2}\s*(,\s*\d[\dx]{2}\s*)*$`)

func parseLimitedIf(text string) (l limitedIf, err error) {
	if !statusList.MatchString(text) {
		l.body, err = regexp.Compile(text)
		return l, err
	}
	l.statuses, err = l.statuses.ParseHTTP(text)
	if err == nil && l.statuses.Has(http.StatusOK) {
		err = errors.New("status 200 would repeat every success; give a pattern for the body")
	}
	return l, err
}

func (f *clientFlags) bind(c *spender) {
	c.meter = &c.settle.Meter
	c.option("price", priceUsage, repeated(&c.meter.Prices, llm.ParsePrice))
	c.option("cacert", "trust only the certificates in the PEM `FILE`", into(&f.cacert, anyText))
	c.toggle("insecure", "do not check the server's certificate", &f.insecure)
	c.toggle("retry-unsafe", "also retry a POST or PATCH that may have been carried out", &f.retryUnsafe)
	c.option("limited-if", "a body that matches `REGEX`, or a status in a list such as 503,403, is a refusal for rate", into(&f.limitedIf, parseLimitedIf))
}

func (f *clientFlags) transport(c *spender) (*httplimit.Transport, error) {
	log.SetOutput(io.Discard)                               // net/http logs what a server sent, unredacted
	security := &tls.Config{InsecureSkipVerify: f.insecure} //nolint:gosec // the user asked for it
	if f.cacert != "" {
		pem, err := os.ReadFile(f.cacert)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		security.RootCAs = x509.NewCertPool()
		if !security.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cacert: %s holds no PEM certificate", f.cacert)
		}
	}
	settlesBytes := slices.ContainsFunc(c.settle.Actual, func(cost item.Cost) bool { return cost.Unit == spec.Bytes })
	return &httplimit.Transport{
		Limiter: c.pool.Limiter, Retries: c.retries, RetryUnsafe: f.retryUnsafe, ConnectFirst: true,
		LimitedIf: f.limitedIf.body, LimitedStatus: f.limitedIf.statuses.Has, Accepts: c.settle.Accept.Has,
		Timeout: c.timeout, Settle: c.settle.Settler,
		PaceBodies: slices.Contains(c.pricer.Costs, pacedBytes) && !settlesBytes,
		Base: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig: security, TLSHandshakeTimeout: connectTimeout, ForceAttemptHTTP2: true,
			MaxIdleConns: max(2*c.pool.Jobs, 100), MaxIdleConnsPerHost: c.pool.Jobs, IdleConnTimeout: 90 * time.Second,
			MaxResponseHeaderBytes: 1 << 20,
		},
	}, nil
}
