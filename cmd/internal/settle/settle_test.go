package settle

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// spent reserves 100 tokens, settles them by the output, and returns what the budget then holds.
func spent(t *testing.T, rules *Rules, output string, e Ending, actual ...string) string {
	t.Helper()
	for _, flag := range actual {
		c, err := item.ParseCost("tokens=" + flag)
		require.NoError(t, err)
		rules.Actual = append(rules.Actual, c)
	}
	l, err := throttle.New(spec.MustParse("1000 tokens/ever"), throttle.Options{})
	require.NoError(t, err)
	d, err := l.Take(t.Context(), throttle.Request{Open: true, Costs: []throttle.Cost{{Unit: "tokens", Amount: 100}}})
	require.NoError(t, err)
	o := rules.NewOutput()
	_, err = io.Copy(o, iotest.OneByteReader(strings.NewReader(output)))
	require.NoError(t, err)
	require.NoError(t, o.End(t.Context(), d.Grant, e))
	s, err := l.Budget().Status(t.Context(), 0)
	require.NoError(t, err)
	return strings.TrimSuffix(s.Windows[0].Spent.String(), " tokens")
}

func TestTheLastValueOfAnyKindOfOutputCounts(t *testing.T) {
	for _, c := range []struct{ output, actual, want string }{
		{`{"u":{"n":7}}`, "json:u.n", "7"},
		{"\uFEFF{\r\n  \"n\": 7,\r\n  \"list\": [\r\n{\"n\": 1}\r\n]\r\n}\r\n", "json:n", "7"},
		{"[info] go\n{\n  \"n\": 3\n}\n{\n  \"n\": 7\n}\ndone\n", "json:n", "7"},
		{"{\"n\":3}\n{\"n\":7}\n{\"n\":null}\n", "json:n", "7"},
		{"event: a\ndata: {\"n\":3}\n\ndata:{\"n\":7}\n\ndata: {}\n\ndata: [DONE]\n\n", "json:n", "7"},
		{"used 3\nused 7\nbye\n", `re:used (\d+)`, "7"},
		{`{"in":10,"out":200}`, "json:in*0.000003 json:out*0.000015", "0.00303"},
		{"12345678\n", "size/4", "3"},
		{`{"n":250}`, "json:n", "250"},
		{`{"in":10}`, "json:in json:out", "100"},
		{`{"n":"many"}`, "json:n", "100"},
		{`{"n":-5}`, "json:n", "100"},
	} {
		actual := strings.Fields(c.actual)
		if strings.HasPrefix(c.actual, "re:") {
			actual = []string{c.actual}
		}
		assert.Equal(t, c.want, spent(t, &Rules{}, c.output, Ending{Whole: true}, actual...), "%q", c.output)
	}
}

func TestOutputThatWasCutShortSettlesNothing(t *testing.T) {
	assert.Equal(t, "100", spent(t, &Rules{}, "data: {\"n\":3}\n\n", Ending{}, "json:n"))
	assert.Equal(t, "3", spent(t, &Rules{}, "data: {\"n\":3}\n\ndata: [DONE]\n", Ending{}, "json:n"))
}

func TestRefundsGoByStatus(t *testing.T) {
	for list, want := range map[string]string{"404, 5XX": "0", "failed": "0", "404": "100"} {
		rules := &Rules{}
		var err error
		rules.Refund, err = rules.Refund.Parse(list)
		require.NoError(t, err)
		assert.Equal(t, want, spent(t, rules, "", Ending{Status: 503, Failed: true}), list)
	}
	_, err := new(Statuses).Parse("fail")
	assert.ErrorContains(t, err, `"failed"`)
}

func TestASelectorThatNeverMatchesIsNamed(t *testing.T) {
	rules := &Rules{}
	spent(t, rules, `{"a":1}`, Ending{Whole: true}, "json:a", "json:b")
	assert.Equal(t, []string{"--actual json:b matched no output, so the reservations stood"}, rules.Report())
}

func TestAcceptTakesOnlyTheStatusesOfResponses(t *testing.T) {
	accepted, err := new(Statuses).ParseHTTP("301, 4XX")
	require.NoError(t, err)
	assert.True(t, accepted.Has(301) && accepted.Has(499) && !accepted.Has(500))
	for _, list := range []string{"", "failed", "404,1", "600", "x", "-xx"} {
		_, err := new(Statuses).ParseHTTP(list)
		assert.ErrorContains(t, err, "from 200 to 599", list)
	}
}
