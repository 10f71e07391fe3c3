package proxy

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

func TestLinksStayInside(t *testing.T) {
	server := plain(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", `<http://`+r.Host+`/api/items?page=2,3>; title="a \"<b>"; rel="next", <https://other.test/x>; rel=help`)
		echoURI(w, r)
	})
	proxy := standIn(t, impatient(t, "2/1h", server+"/api"), false)
	next := proxy + "/items?page=2,3"
	assert.Equal(t, `<`+next+`>; title="a \"<b>"; rel="next", <https://other.test/x>; rel=help`, get(nil, proxy+"/items").header.Get("Link"))
	assert.Equal(t, "/api/items?page=2,3", get(nil, next).body)
	assert.Equal(t, 429, get(nil, next).status)
}

func redirectOrEcho(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		w.Header().Set("Location", strings.Replace(to, "HOST", r.Host, 1))
		w.WriteHeader(http.StatusFound)
	}
	echoURI(w, r)
}

func TestARedirectLeadsWhereTheServerMeant(t *testing.T) {
	server := plain(t, redirectOrEcho)
	for to, want := range map[string]string{
		"/login": "/login", "/api?p=2": "/api?p=2", "/api/": "/api/", "/apiary": "/apiary", "/": "/", "../up": "/up", "next": "/api/next",
		"http://HOST": "/", "http://HOST/api/a%2Fb?x=1;y": "/api/a%2Fb?x=1;y", "/api//other.test/x": "/api//other.test/x", "/api/.thr/x": "/api/.thr/x",
	} {
		proxy := standIn(t, impatient(t, "2/1h", server+"/api"), false)
		assert.Equal(t, want, get(nil, proxy+"/go?to="+url.QueryEscape(to)).body, "Location: %s", to)
		assert.Equal(t, 429, get(nil, proxy).status, "the request for %s was not counted", to)
	}
}

func TestAPassOpensOnlyItsOwnPath(t *testing.T) {
	server := plain(t, redirectOrEcho)
	stay := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	proxy := standIn(t, impatient(t, "9/1h", server+"/api"), false)
	pass := strings.TrimSuffix(get(stay, proxy+"/go?to=/login").header.Get("Location"), "/login")
	assert.Equal(t, []int{200, 400, 400, 400}, statuses(stay, proxy+pass+"/login", proxy+pass+"/admin", proxy+pass, proxy+pass+"/login/../admin"))

	shield := standIn(t, impatient(t, "9/1h", server+"/api"), true)
	assert.Equal(t, server+"/admin", get(stay, shield+"/go?to=/admin").header.Get("Location"), "other machines get no pass")
}

func TestAShieldedServerLearnsTheClientsAddress(t *testing.T) {
	server := plain(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-For")+" "+r.Header.Get("X-Forwarded-Proto"))
	})
	for shields, want := range map[bool]string{true: "127.0.0.1 http", false: "claimed "} {
		req := must(http.NewRequest(http.MethodGet, standIn(t, impatient(t, "9/s", server), shields), nil))
		req.Header.Set("X-Forwarded-For", "claimed")
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		assert.Equal(t, want, string(must(io.ReadAll(resp.Body))))
		require.NoError(t, resp.Body.Close())
	}
}

func TestStreamsGiveUpTheirWorkers(t *testing.T) {
	t.Parallel()
	config := configure(t, "1000/s", throttle.Options{}, plain(t, echoLines))
	config.Pool.JobsPerLane = 10
	proxy := standIn(t, config, false)
	var wg sync.WaitGroup
	for i := range 24 {
		wg.Go(func() { converse(t, &http.Client{Transport: http.DefaultTransport}, proxy+"/stream", i%2 == 0) })
	}
	wg.Wait()
}

func TestAnUpgradeToHTTP2CannotLeaveTheLimit(t *testing.T) {
	server := plain(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Upgrade")) })
	req := must(http.NewRequest(http.MethodGet, standIn(t, impatient(t, "9/s", server), false), nil))
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"h2c"}}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	assert.Empty(t, must(io.ReadAll(resp.Body)))
	require.NoError(t, resp.Body.Close())
}

func TestEveryGETCosts(t *testing.T) {
	server := plain(t, echoURI)
	for _, costs := range [][]string{{`re:n=(\d+)`, "bytes=size"}, {"json:n"}, {"size"}} {
		config := impatient(t, "2/1h", server)
		for _, flag := range costs {
			config.Pricer.Costs = append(config.Pricer.Costs, must(item.ParseCost(flag)))
		}
		address := standIn(t, config, false) + "/?n=1"
		assert.Equal(t, []int{200, 200, 429}, statuses(nil, address, address, address), "--cost %q", costs)
	}
}

func TestAChunkedBodyGivesItsCost(t *testing.T) {
	config := impatient(t, "5/1h", plain(t, echoURI))
	config.Pricer.Costs = []item.Cost{must(item.ParseCost("json:n"))}
	proxy := standIn(t, config, false)
	post := func(body string) int {
		return send(t.Context(), nil, http.MethodPost, proxy, io.MultiReader(strings.NewReader(body))).status
	}
	assert.Equal(t, []int{200, 429, 400, 400, 200}, []int{post(`{"n":3}`), post(`{"n":3}`), post(`{"n":6}`), post(`{"m":1}`), post(`{"n":2}`)})
}

func TestASpentCredentialHoldsUpNoOther(t *testing.T) {
	server := plain(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("api_key") == "spent" {
			w.Header().Set("RateLimit", `"hour";r=0;t=3600`)
		}
	})
	var waits atomic.Bool
	waiting := func(throttle.Decision) { waits.Store(true) }
	config := configure(t, "100/s", throttle.Options{Waiting: waiting}, server)
	config.Pool.Waiting, config.Pool.JobsPerLane = waiting, 1
	address, c := standIn(t, config, false)+"/items?api_key=", &http.Client{Timeout: 30 * time.Second}
	require.Equal(t, 200, get(c, address+"spent").status)
	go send(t.Context(), c, http.MethodGet, address+"spent", nil)
	require.Eventually(t, waits.Load, 10*time.Second, time.Millisecond)
	assert.Equal(t, 200, get(c, address+"fresh").status)
}

func TestARefusalThatNoWaitCuresComesAtOnce(t *testing.T) {
	const noCredit = `{"error": {"code": "insufficient_quota", "message": "add funds"}}`
	server := plain(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("api_key") {
			http.Error(w, noCredit, http.StatusTooManyRequests)
		}
	})
	config := configure(t, "3/ever", throttle.Options{}, server)
	proxy, c := standIn(t, config, false), &http.Client{Timeout: 30 * time.Second}
	assert.Equal(t, noCredit+"\n", get(c, proxy+"?api_key=broke").body)
	assert.Contains(t, get(c, proxy+"?api_key=broke").body, "add funds")
	assert.Equal(t, []int{200, 200, 429}, statuses(c, proxy, proxy, proxy))
	spent := get(c, proxy)
	assert.Contains(t, spent.body, "3/ever")
	assert.Equal(t, []string{"false", ""}, []string{spent.header.Get("X-Should-Retry"), spent.header.Get("Retry-After")})
	assert.Equal(t, 1, strings.Count(said(config), "3/ever"))
}

func TestAStreamHoldsItsPlaceToTheEnd(t *testing.T) {
	t.Parallel()
	config := configure(t, "2 at once", throttle.Options{}, plain(t, echoLines))
	config.Pool.MaxWait = new(400 * time.Millisecond)
	proxy := standIn(t, config, false)
	t.Run("open", func(t *testing.T) {
		c := &http.Client{Transport: http.DefaultTransport}
		converse(t, c, proxy, true)
		converse(t, c, proxy, false)
		assert.Equal(t, 429, get(nil, proxy).status)
	})
	t.Run("closed", func(t *testing.T) {
		require.Eventually(t, func() bool {
			d, err := config.Pool.Limiter.Peek(t.Context(), throttle.Request{Open: true})
			return err == nil && d.Room == 2
		}, 30*time.Second, 5*time.Millisecond)
	})
}

func TestARequestTakesTheTurnThatWasKeptForIt(t *testing.T) {
	t.Parallel()
	var behindItself atomic.Int64
	waiting := func(d throttle.Decision) {
		if d.Cause == throttle.Turn {
			behindItself.Add(1)
		}
	}
	proxy := standIn(t, configure(t, "1/50ms", throttle.Options{Waiting: waiting}, plain(t, echoURI)), false)
	// With one request at a time, the only turn that it could wait behind is its own.
	for range 4 {
		assert.Equal(t, 200, get(nil, proxy).status)
	}
	assert.Zero(t, behindItself.Load())
}

func TestBodiesThatGiveACostWaitForRoom(t *testing.T) {
	t.Parallel()
	body := `{"pad":"` + strings.Repeat("x", 900_000) + `","n":1}`
	consume := func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		assert.EqualValues(t, len(body), n)
	}
	priced := func(to string) Config {
		config := configure(t, "20/100ms", throttle.Options{}, to)
		config.Pricer.Costs = []item.Cost{must(item.ParseCost("json:n"))}
		return config
	}
	var wg sync.WaitGroup
	post := func(c *http.Client, address string, body io.Reader) {
		wg.Go(func() {
			got := send(t.Context(), c, http.MethodPost, address, body)
			assert.Equal(t, 200, got.status, got.body)
		})
	}
	proxy := standIn(t, priced(plain(t, consume)), false)
	for range 60 {
		post(nil, proxy, strings.NewReader(body))
	}

	// Bodies of unknown length take the most room, and these share one HTTP/2 connection.
	w := newWorld(t)
	w.serve("https://api.test", consume)
	c := clientOf(w.wrap(priced("https://api.test")))
	require.Equal(t, 200, send(t.Context(), c, http.MethodPost, "https://api.test", strings.NewReader(body)).status)
	for range 20 {
		post(c, "https://api.test", io.MultiReader(strings.NewReader(body)))
	}
	wg.Wait()
}

func TestAKeyComesFromThePathOrAHeader(t *testing.T) {
	server := plain(t, echoURI)
	for by, want := range map[string][]int{"re:^/(a|b)": {200, 429, 200}, `re:^http://.*/(\w)\d`: {200, 429, 200}, "header:User-Agent": {200, 429, 429}} {
		config := configure(t, "1/1h", throttle.Options{Keyed: true}, server)
		config.Pool.MaxWait, config.Pricer.By = new(time.Minute), must(item.ParseSelector(by))
		proxy := standIn(t, config, false)
		assert.Equal(t, want, statuses(nil, proxy+"/a1", proxy+"/a2", proxy+"/b1"), by)
		assert.False(t, config.Pricer.MissedAll(), by)
	}
}
