package cmd_test

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func simulateCommand(t *testing.T, args string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "thr", append([]string{"simulate"}, strings.Fields(args)...)...)
	cmd.Env = append(os.Environ(), "THR_NAME=", "THR_RESERVE=", "TZ=UTC")
	return cmd
}

func simulated(t *testing.T, args, input string) string {
	cmd := simulateCommand(t, args)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	require.NoError(t, err, "thr simulate %s", args)
	return string(out)
}

func TestSimulatePictureIsCurrent(t *testing.T) {
	manual, err := os.ReadFile("../docs/simulate.md")
	require.NoError(t, err)
	command := regexp.MustCompile(`(?m)^thr simulate (.* --format svg)$`).FindStringSubmatch(string(manual))
	require.NotNil(t, command)
	drawn := simulated(t, command[1], "")
	if *update {
		require.NoError(t, os.WriteFile("../docs/simulate.svg", []byte(drawn), 0o644))
	}
	picture, err := os.ReadFile("../docs/simulate.svg")
	require.NoError(t, err)
	require.Equal(t, drawn, string(picture), "run go test ./cmd -run SimulatePicture -update")
}

func TestSimulateDailyTimeline(t *testing.T) {
	start := time.Date(2024, 9, 24, 10, 0, 0, 0, time.UTC)
	now := start
	var offsets, stamps, want strings.Builder
	try := func(allowed bool) {
		fmt.Fprintln(&offsets, now.Sub(start))
		fmt.Fprintln(&stamps, now.Format(time.RFC3339))
		fmt.Fprintf(&want, "%-5v @ %v\n", allowed, now)
	}
	for range 2 {
		for range 100 {
			try(true)
			now = now.Add(time.Second)
		}
		for range 23 {
			now = now.Add(time.Hour)
			try(false)
		}
		now = now.Add(time.Hour)
	}
	const args = "100/24h -m interval --arrivals -"
	require.Equal(t, want.String(), simulated(t, args+" --start 2024-09-24T10:00:00Z", offsets.String()))
	require.Equal(t, want.String(), simulated(t, args, stamps.String()))
	require.Equal(t, `true  @ 2024-09-24 10:01:39 +0000 UTC for last 100 events...
false @ 2024-09-25 09:01:40 +0000 UTC for last 23 events...
true  @ 2024-09-25 10:03:19 +0000 UTC for last 100 events...
false @ 2024-09-26 09:03:20 +0000 UTC for last 23 events...
`, simulated(t, args+" --group", stamps.String()))
}

func TestSimulateChartsAnyLengthOfTime(t *testing.T) {
	for _, every := range []string{"0", "1ns", "7us", "13ms", "1s", "7m", "5h", "11d", "3000d"} {
		args := "2/1h -m sliding,fixed -n 20 --start 1980-01-01T00:00:00Z --every " + every
		for line := range strings.Lines(simulated(t, args+" --format chart", "")) {
			require.LessOrEqual(t, len([]rune(line)), 81, "every %s: %s", every, line)
		}
		var picture struct {
			Texts []string `xml:"text"`
		}
		require.NoError(t, xml.Unmarshal([]byte(simulated(t, args+" --format svg", "")), &picture))
		require.Subset(t, picture.Texts, []string{"allowed", "denied", "2/1h", "remaining in the window"})
	}
}

func TestSimulateCostAboveTheCountOfABucket(t *testing.T) {
	const args = "10/s --burst 50 --cost 20 --summary"
	require.Contains(t, simulated(t, args, ""), ": 8 arrivals in 1.75s")
	require.Contains(t, simulated(t, args+" --edge", ""), ": 4 arrivals in 1.05s")
}

func TestSimulateKeepsKeysAsText(t *testing.T) {
	const args, input = "1/s --arrivals - --by field:2 ", "0s \x1b[2Jx\xff\n"
	for _, flags := range []string{"", "--summary", "--format csv", "--format json"} {
		out := simulated(t, args+flags, input)
		require.Contains(t, out, "[2Jx", flags)
		require.False(t, strings.Contains(out, "\x1b") || strings.Contains(out, "\xff"), "%s: %q", flags, out)
	}
}

func TestSimulateEndsQuietlyWhenTheReaderGoes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGPIPE")
	}
	cmd := simulateCommand(t, "10/s --every 1ms -n 1000000000")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "true  @ ")
	require.NoError(t, out.Close())
	require.Error(t, cmd.Wait())
	require.Empty(t, stderr.String())
}
