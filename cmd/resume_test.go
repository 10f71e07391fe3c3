//go:build unix

package cmd_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("items.seed", 0, "the first seed of TestEveryItemIsDoneOnce")
	seeds     = flag.Uint64("items.seeds", 3, "how many seeds TestEveryItemIsDoneOnce runs")
)

const (
	ordealItems  = 30
	ordealJobs   = 4
	ordealRounds = 6 // with faults; one more has none
)

// A seed chooses the work, its faults, and how each run ends. It cannot choose how
// processes interleave, so a failure may take a few tries to replay.
func TestEveryItemIsDoneOnce(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := &ordeal{site: newSite(t), seed: seed, work: [...]string{"pages", "orders", "jobs"}[seed%3], tries: map[string]int{}}
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("replay with -items.seed=%d -items.seeds=1; the runs were:\n%s", seed, o.story.String())
				}
			})
			o.run()
		})
	}
}

// An ordeal is one batch, run again and again on one journal and one output file.
type ordeal struct {
	*site
	seed  uint64
	work  string
	story strings.Builder
	// killed and messages say how each round ended.
	killed   [ordealRounds + 1]bool
	messages [ordealRounds + 1]string

	mu    sync.Mutex
	tries map[string]int
}

// chance depends only on the seed and the numbers.
func (o *ordeal) chance(a, b, c int) *rand.Rand {
	return rand.New(rand.NewPCG(o.seed, uint64(a)<<40|uint64(b)<<20|uint64(c)))
}

func (o *ordeal) pages(n int) int {
	if o.work == "pages" {
		return 1 + o.chance(n, 0, 0).IntN(3)
	}
	return 1
}

// width is that of a record's padding. A few records are too large for memory.
func (o *ordeal) width(n, page int) int {
	random := o.chance(n, page, 0)
	if random.IntN(15) == 0 {
		return 400_000
	}
	return 2000 + random.IntN(6000)
}

func (o *ordeal) record(n, page int) string {
	return fmt.Sprintf("%d.%d %0*d\n", n, page, o.width(n, page), n)
}

// unanswered reports whether the server takes an order, and then hangs up.
func (o *ordeal) unanswered(n int) bool { return o.work == "orders" && n%13 == 0 }

func (o *ordeal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var round, n, page int
	_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer round-%d", &round)
	_, _ = fmt.Sscanf(r.URL.Path, "/item/%d/%d", &n, &page)
	o.mu.Lock()
	o.tries[r.Method+r.URL.RequestURI()]++
	fault := o.chance(n, page, o.tries[r.Method+r.URL.RequestURI()]).IntN(20)
	o.mu.Unlock()
	if round == ordealRounds {
		fault = -1
	}
	if r.Method == http.MethodPost {
		o.logEffect(round, n)
		if o.unanswered(n) {
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, r, r.URL.Path, http.StatusSeeOther)
		return
	}
	if o.work == "pages" {
		o.logEffect(round, 0)
	}
	body := o.record(n, page)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	switch fault {
	case 0:
		w.WriteHeader(http.StatusInternalServerError)
	case 1:
		body = body[:len(body)/2]
	case 2, 3:
		w.Header().Set("Location", r.URL.Path+"?moved")
		w.WriteHeader(http.StatusFound)
	case 4, 5:
		time.Sleep(10 * time.Millisecond) // so that later output has to wait
	}
	if page < o.pages(n) {
		w.Header().Set("Link", fmt.Sprintf(`</item/%d/%d>; rel="next"`, n, page+1))
	}
	_, _ = io.WriteString(w, body)
}

// logEffect notes that work was carried out. Item 0 stands for all that is safe to repeat.
func (o *ordeal) logEffect(round, n int) {
	if file, err := os.OpenFile(filepath.Join(o.dir, "effects"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintln(file, round, n)
		_ = file.Close()
	}
}

// ordealScript fails some items in each round that has faults, and logs the others as logEffect does.
const ordealScript = `[ "$ROUND" -lt "$3" ] && [ $(( ($1 + ROUND * 5) % 11 )) = 0 ] && exit 1
echo "$ROUND $1" >> effects; printf "%d.1 %0${2}d\n" "$1" "$1"`

func (o *ordeal) arguments(url string, round int) []string {
	common := []string{"unlimited", "-v", "-j", fmt.Sprint(ordealJobs), "--resume", "journal", "--input", "json"}
	fetch := append([]string{"urls", "--retries", "0", "-H", fmt.Sprint("Authorization: Bearer round-", round), "--to", url + "/item/{n}/1"}, common...)
	switch o.work {
	case "pages":
		return append(fetch, "--next", "link")
	case "orders":
		return append(fetch, "-d", "n={n}")
	}
	order := fmt.Sprint("--keep-order=", o.seed%2 == 0)
	return append(append([]string{"exec", "--each", order}, common...), "--", "sh", "-c", ordealScript, "sh", "{n}", "{width}", fmt.Sprint(ordealRounds))
}

// input has the same items in every round, in another order and spacing.
func (o *ordeal) input(round int) (text string, items []int) {
	for _, i := range o.chance(0, round, 1).Perm(ordealItems) {
		text += fmt.Sprintf(`{"n":%*d,"width":%d}`+"\n", round, i+1, o.width(i+1, 1))
		items = append(items, i+1)
	}
	return text, items
}

func (o *ordeal) run() {
	server := httptest.NewServer(o)
	defer server.Close()
	for round := range ordealRounds + 1 {
		o.runRound(server.URL, round)
	}
	o.checkRecords()
	o.checkEffects()
	require.NoDirExists(o.t, filepath.Join(o.dir, "journal.waiting"))
}

func (o *ordeal) runRound(url string, round int) {
	random, limit := o.chance(0, round, 0), "unlimited"
	ending := [...]string{"kill", "kill", "full disk", "full disk", "interrupt", "none"}[random.IntN(6)]
	if round == ordealRounds {
		ending = "none"
	}
	if ending == "full disk" {
		limit = fmt.Sprint(len(o.read("out"))/1024 + 32 + random.IntN(32))
	}
	cmd := o.command("bash", append([]string{"-c", `ulimit -f $0; exec thr "$@" >> out`, limit}, o.arguments(url, round)...)...)
	var stderr bytes.Buffer
	input, _ := o.input(round)
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(input), &stderr, append(cmd.Env, fmt.Sprint("ROUND=", round))
	effects := strings.Count(o.read("effects"), "\n") + 1 + random.IntN(12)
	require.NoError(o.t, cmd.Start())
	ended := make(chan int, 1)
	go func() { ended <- statusOf(cmd.Wait()) }()
	if signal := map[string]os.Signal{"kill": os.Kill, "interrupt": os.Interrupt}[ending]; signal != nil {
		for len(ended) == 0 && strings.Count(o.read("effects"), "\n") < effects {
			time.Sleep(200 * time.Microsecond)
		}
		time.Sleep(time.Duration(random.IntN(1500)) * time.Microsecond)
		_ = cmd.Process.Signal(signal) // it may have ended
	}
	status := <-ended
	fmt.Fprintf(&o.story, "round %d, ending %s, status %d\n%s", round, ending, status, &stderr)
	o.killed[round], o.messages[round] = ending == "kill", stderr.String()
	if status >= 0 {
		o.checkSummary(stderr.String(), status, round, ending)
	}
}

var summaryLine = regexp.MustCompile(`(?m)^thr: (\d+) done(?:, (\d+) done earlier)?(?:, (\d+) failed)?(?:, (\d+) left)?, in `)

func (o *ordeal) checkSummary(stderr string, status, round int, ending string) {
	match := summaryLine.FindStringSubmatch(stderr)
	if match == nil && ending == "full disk" && status == 125 {
		return // it stopped before it had read its items
	}
	require.NotNil(o.t, match, "no summary")
	var counts [4]int
	for i := range counts {
		counts[i], _ = strconv.Atoi(match[i+1])
	}
	finished, failed, left := counts[0]+counts[1], counts[2], counts[3]
	require.Equal(o.t, ordealItems, finished+failed+left, "the summary must add up")
	switch {
	case ending == "full disk" && status == 125:
	case failed > 0:
		require.Equal(o.t, 123, status)
	default:
		require.Equal(o.t, []int{0, 0}, []int{status, left})
	}
	if round == ordealRounds {
		for n := 1; n <= ordealItems; n++ {
			if o.unanswered(n) {
				failed--
			}
		}
		require.Zero(o.t, failed+left, "without faults, only unanswered orders stay undone")
	}
	whole, heads := 0, "\n"+o.heads()
	for n := 1; n <= ordealItems; n++ {
		if strings.Contains(heads, fmt.Sprintf("\n%d.%d\n", n, o.pages(n))) {
			whole++
		}
	}
	require.GreaterOrEqual(o.t, whole, finished, "an item that counts as done is in the output")
}

// heads returns the first word of each line of the output.
func (o *ordeal) heads() (heads string) {
	for line := range strings.Lines(o.read("out")) {
		head, _, _ := strings.Cut(line, " ")
		heads += head + "\n"
	}
	return heads
}

func (o *ordeal) checkRecords() {
	written := map[int]int{}
	for line := range strings.Lines(o.read("out")) {
		var n, page int
		_, _ = fmt.Sscanf(line, "%d.%d", &n, &page)
		require.True(o.t, line == o.record(n, page), "record %d.%d is not whole", n, page)
		written[n]++
		require.Equal(o.t, written[n], page, "item %d has a record twice, or out of order", n)
	}
	for n := 1; n <= ordealItems; n++ {
		if !o.unanswered(n) {
			require.Equal(o.t, o.pages(n), written[n], "records of item %d", n)
		}
	}
}

// checkEffects allows work to be repeated only if it was running at a kill, or is a
// job that was reported as failed.
func (o *ordeal) checkEffects() {
	lastRound, inFlight := map[int]int{}, map[int]int{}
	for line := range strings.Lines(o.read("effects")) {
		var round, n int
		_, _ = fmt.Sscan(line, &round, &n)
		before, repeated := lastRound[n]
		lastRound[n] = round
		if n == 0 || !repeated {
			continue
		}
		before = min(before, round) // a killed run's work may be logged late
		if o.work == "jobs" && strings.Contains(o.messages[before], fmt.Sprintf("line %d:", o.lineOf(n, before))) {
			continue
		}
		inFlight[before]++
		require.True(o.t, o.killed[before], "item %d was carried out in round %d, and again", n, before)
		require.LessOrEqual(o.t, inFlight[before], ordealJobs, "items repeated after round %d", before)
	}
}

func (o *ordeal) lineOf(n, round int) int {
	_, items := o.input(round)
	return slices.Index(items, n) + 1
}
