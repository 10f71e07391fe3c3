package proxy

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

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
