package item_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

func pricer(t *testing.T, by []string, costs ...string) *item.Pricer {
	p := &item.Pricer{}
	for _, flag := range by {
		var err error
		p.By, err = p.ParseBy(flag)
		require.NoError(t, err)
	}
	for _, flag := range costs {
		cost, err := item.ParseCost(flag)
		require.NoError(t, err)
		p.Costs = append(p.Costs, cost)
	}
	return p
}

func keyOf(t *testing.T, line string, by ...string) string {
	return pricer(t, by).KeyOf(&item.Item{Text: line})
}

func TestSeveralSelectorsMakeOneKey(t *testing.T) {
	assert.Equal(t, "db1 disk", keyOf(t, "db1 disk full\n", "field:1", "field:2"))
	assert.Equal(t, `db1 ""`, keyOf(t, "db1\n", "field:1", "field:2"))
	assert.Empty(t, keyOf(t, "\n", "field:1", "field:2"))
	assert.NotEqual(t, keyOf(t, `{"a":"x y","b":"z"}`, "json:a", "json:b"), keyOf(t, `{"a":"x","b":"y z"}`, "json:a", "json:b"))
}

func TestCostsAreExact(t *testing.T) {
	p := pricer(t, nil, "usd=json:n*0.000015", "usd=0.1", "usd=0.2", "tokens=size/4*2", `re:"n": *(\d*)`)
	req, err := p.Price(&item.Item{Text: `{"n": 1000}`})
	require.NoError(t, err)
	assert.Equal(t, []throttle.Cost{{Unit: "usd", Millionths: 315_000}, {Unit: "tokens", Amount: 6}, {Amount: 1000}}, req.Costs)

	for text, want := range map[string]string{`{"m": 1}`: "no cost at json:n", `{"n": -1}`: "not a number", `{"n": null}`: "no cost"} {
		_, err = p.Price(&item.Item{Text: text})
		assert.ErrorContains(t, err, want, text)
	}
	for _, bad := range []string{"", "usd=", "-1", "json:n*-2", "json:n*1,5"} {
		_, err := item.ParseCost(bad)
		assert.Error(t, err, bad)
	}
}

func TestARequestWithoutABodyIsNotFree(t *testing.T) {
	get := item.OfRequest(&url.URL{Scheme: "http", Host: "a.test", RawQuery: "n=7"}, "")
	req, err := pricer(t, []string{"host"}, `re:n=(\d+)`, "bytes=size", "tokens=json:n").Price(&get)
	require.NoError(t, err)
	assert.Equal(t, "a.test", req.Key)
	assert.Equal(t, []throttle.Cost{{Amount: 7}, {Unit: "bytes", Amount: 1}, {Unit: "tokens", Amount: 1}}, req.Costs)
}

func TestPickingFromALineAllocatesNothing(t *testing.T) {
	for line, p := range map[string]*item.Pricer{
		"a ann 12\n":                   pricer(t, []string{"field:2"}, "field:3", "bytes=size"),
		`{"user":"ann","n":12}` + "\n": pricer(t, []string{"json:user"}, "json:n"),
	} {
		raw, key, costs := []byte(line), "", make([]throttle.Cost, 0, 2)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			it := item.View(raw)
			key = p.KeyOf(&it)
			costs, _ = p.AddCosts(costs[:0], &it)
		}), line)
		assert.Contains(t, key, "ann")
		assert.EqualValues(t, 12, costs[0].Amount)
	}
}

func TestACostWithTheWrongSeparator(t *testing.T) {
	items, err := readItems(t, "-", "a;usd\nx;0,25\nx;1.200\nx;1.200.000\nx;0.250\nx;1.25\nx;1200\n", item.Format{Kind: item.CSV})
	require.NoError(t, err)
	require.Len(t, items, 6)
	for i, it := range items {
		_, err := pricer(t, nil, "usd=json:usd").Price(&it)
		if i < 3 {
			assert.ErrorContains(t, err, "separator", it.Text)
		} else {
			assert.NoError(t, err, it.Text)
		}
	}
}

func TestSizeIsOfWhatIsSent(t *testing.T) {
	req, err := pricer(t, nil, "tokens=size/4", "json:n").Price(&item.Item{Text: `{"n":7}`, Sent: new(strings.Repeat("x", 400))})
	require.NoError(t, err)
	assert.Equal(t, []throttle.Cost{{Unit: "tokens", Amount: 100}, {Amount: 7}}, req.Costs)
}

func TestDeepJSONHasNoKeyOrCost(t *testing.T) {
	deep := item.Item{Text: strings.Repeat("[", 1_000_000)}
	_, err := pricer(t, nil, "json:@valid").Price(&deep)
	require.ErrorIs(t, err, item.ErrTooDeep)
	_, err = pricer(t, []string{"json:@dig:a"}).Price(&deep)
	require.ErrorIs(t, err, item.ErrTooDeep)
	_, err = fill("{json:@this}", item.JSON, deep)
	assert.ErrorIs(t, err, item.ErrTooDeep)
}
