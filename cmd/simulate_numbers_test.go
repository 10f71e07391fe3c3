package cmd_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSimulatePeaksAreExact(t *testing.T) {
	t.Parallel()
	require.Regexp(t, `most usd in any 1s +1,000\.001\n`, simulated(t, "unlimited --cost usd=1.000001 --every 1ms -n 20000 --summary", ""))
	require.Regexp(t, `most bytes in any 1s +3,000,000,000,021\n`, simulated(t, "unlimited --cost bytes=1000000000007 -n 3 --summary", ""))
}

func TestSimulateWritesAnyKeyAsJSON(t *testing.T) {
	t.Parallel()
	var event struct{ Key string }
	out := simulated(t, "1/s --arrivals - --by field:2 --format json", "0s a\"\\\x01ö\xff\n")
	require.NoError(t, json.Unmarshal([]byte(out), &event))
	require.Equal(t, "a\"\\\x01ö\uFFFD", event.Key)
}
