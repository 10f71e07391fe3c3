//go:build unix

package cmd_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAJournalKnowsItsJob(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { say(w, r.URL.Path) })
	s := newSite(t)
	run := func(path, token string, flags ...string) result {
		args := []string{"urls", "unlimited", "--resume", "j", "--to", server.URL + path + "?api_key=" + token, "-H", "Authorization: Bearer " + token}
		return s.thr("1\n2\n", append(args, flags...)...)
	}
	require.Equal(t, 123, run("/users/{}", "first-secret", "--pick", "json:typo").status)
	assert.Equal(t, result{"/users/1\n/users/2\n", "", 0}, run("/users/{}", "first-secret"), "a journal with no results fits any job")
	assert.Equal(t, result{}, run("/users/{}", "second-secret"))
	for _, flags := range [][]string{nil, {"--dry-run"}} {
		other := run("/orders/{}", "second-secret", flags...)
		assert.Equal(t, 125, other.status)
		assert.Regexp(t, `(?s)/users/\{\}.*/orders/\{\}.*--resume-anyway`, other.stderr)
		assert.NotContains(t, other.stderr+s.read("j"), "-secret")
	}
	assert.Equal(t, result{}, run("/orders/{}", "second-secret", "--resume-anyway"))
	assert.Equal(t, result{}, run("/orders/{}", "second-secret"))
}

func TestARerunNoticesErasedOutput(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := func(items int, rest string) result {
		return s.shell(fmt.Sprint("seq ", items, " | thr exec unlimited --each --resume j ", rest))
	}
	require.Equal(t, result{}, run(1, "-- echo > out"))
	assert.Equal(t, result{}, run(2, "-- echo > other"))
	for range 2 {
		erased := run(3, "-- echo > out")
		assert.Equal(t, 125, erased.status)
		assert.Regexp(t, `(?s)erased.*--resume-anyway`, erased.stderr)
	}
	assert.Equal(t, result{}, run(3, "--resume-anyway -- echo > out"))
	assert.Equal(t, "3\n", s.read("out"))
	s.write("out", "") // as logrotate does
	assert.Equal(t, result{}, run(4, "-- echo >> out"))
}

func TestAFullDiskLeavesNoFragment(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const job = `seq 6 | thr exec unlimited --each %s -- sh -c 'echo $0 >> ran; printf "%%03000d\n" $0' >> %s`
	assert.Equal(t, 125, s.shell("ulimit -f 8;"+fmt.Sprintf(job, "--resume j", "out")).status)
	assert.Equal(t, result{}, s.shell(fmt.Sprintf(job, "--resume j", "out")))
	assert.True(t, s.read("out") == s.shell(`printf "%03000d\n" 1 2 3 4 5 6`).stdout, "each record once, and whole")
	assert.Equal(t, "1\n2\n3\n4\n5\n6\n", s.read("ran"))

	assert.Equal(t, 125, s.shell("ulimit -f 8;"+fmt.Sprintf(job, "-k", "plain")).status)
	assert.Len(t, s.read("plain"), 2*3001)
}

func TestAMistakeInTheJobStopsEarly(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { say(w, `{"name":1}`) })
	args := []string{"urls", "unlimited", "-j", "1", "--retries", "0", "--to", server.URL + "/{}", "--pick", "json:absent"}
	items := newSite(t).shell("seq 200").stdout
	check := func() {
		r := newSite(t).thr(items, args...)
		assert.Equal(t, 123, r.status)
		assert.Regexp(t, `(?s)failed alike.*0 done, 20 failed, 180 left`, r.stderr)
	}
	check()
	assert.Equal(t, 20, server.count(""))
	server.Close()
	check()
}

// The releases wrote these folders. The first had a quota of four jobs. The second
// was killed while it waited for the pages b.2 and d.3.
func TestJournalsOfTheReleasesResume(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.NoError(t, os.CopyFS(s.dir, os.DirFS("../testdata/journal-released")))
	var mu sync.Mutex
	var asked []string
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		record := fmt.Sprintf("%s.%d", r.URL.Path[1:], page)
		mu.Lock()
		asked = append(asked, record)
		mu.Unlock()
		say(w, fmt.Sprintf(`{"record":%q,"next":%s}`, record, map[bool]string{true: `"3"`, false: "null"}[page == 2]))
	})
	for range 2 {
		assert.Equal(t, result{}, s.shell("cd jobs; thr exec unlimited --each --resume journal -- echo < items >> out"))
		assert.Equal(t, s.read("jobs/items"), s.read("jobs/out"))
		assert.Equal(t, result{}, s.shell("cd pages; thr urls unlimited --to '"+server.URL+"/{id}' --next page=json:next --pick json:record --resume journal items.csv >> out"))
		assert.Equal(t, "a.1 a.2 a.3 b.1 b.2 b.3 c.1 c.2 c.3 c.1 c.2 c.3 d.1 d.2 d.3", strings.Join(strings.Fields(strings.ReplaceAll(s.read("pages/out"), `"`, "")), " "))
		assert.Equal(t, []string{"b.2", "b.3", "d.3"}, slices.Sorted(slices.Values(asked)))
	}
	assert.Equal(t, 125, s.shell("cd jobs; thr exec unlimited --each --resume journal -- true < items").status, "it has adopted the first job")
}

func TestAJournalIsNotItsOwnOutput(t *testing.T) {
	t.Parallel()
	r := newSite(t).shell("seq 2 | thr exec unlimited --each --resume j -- echo >> j")
	assert.Equal(t, result{"", "thr: journal j is also the output; name another file\n", 125}, r)
}
