package text_test

import (
	"cmp"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/cmd/internal/text"
)

func TestBrief(t *testing.T) {
	for given, want := range map[string]string{
		"https://me:pa@ss@a.test/x?page=3&appid=abc":       "https://…@a.test/x?page=3&appid=…",
		"https://a.test/bot123456:AAHdqTcvCH1vGWJxfSeofSA": "https://a.test/bot123456:AAHd…",
		`{"api_key": "short", "n": 1}`:                     `{"api_key": "…", "n": 1}`,
		"https://a.test/hook/aB3xK9mQ/getOrders":           "https://a.test/hook/aB3xK9mQ/getOrders",
		"Authorization: Bearer abc":                        "Authorization: …",
		"B07XJ8C8F5":                                       "B07XJ8C8F5",
		"redis://me:a/b@db:6379 and http://my-auth:80/@me": "redis://…@db:6379 and http://my-auth:80/@me",
		"me@a.test żółć":                                   "me@a.test żółć",
		"a\x1b[2J\xff\u202e":                               `a\x1b[2J\xff\u202e`,
	} {
		assert.Equal(t, want, text.Brief(given))
	}
}

func TestLabelsKeepHarmlessKeys(t *testing.T) {
	for _, key := range []string{
		"", "a", "user-123456", "api.github.com", "127.0.0.1:43817", "2001:db8:85a3::8a2e:370:7334", "ann@example.com",
		"/v1/chat/completions", "sync_customers_to_the_cloud.sh", "search", "gpt-4o-mini-2024-07-18",
		"ProvisionedThroughputExceededException", "RESOURCE_QUOTA_EXCEEDED", "microsoft/TypeScript", "eu-west-1 ERROR", "getOrders", "Köln",
	} {
		assert.Equal(t, key, text.Label(key))
	}
}

func TestLabelsHideTokensAndStayDistinct(t *testing.T) {
	random, labels := rand.NewChaCha8([32]byte{1}), map[string]bool{}
	for range 2000 {
		b := make([]byte, 30)
		_, _ = random.Read(b)
		for _, token := range []string{
			base64.StdEncoding.EncodeToString(b), base64.RawURLEncoding.EncodeToString(b[1:17]), hex.EncodeToString(b[:16]),
			base32.StdEncoding.EncodeToString(b[:15]), base64.StdEncoding.EncodeToString(b[:16]), fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]),
			"sk_live_" + base64.RawURLEncoding.EncodeToString(b[:18]),
		} {
			label := text.Label(token)
			assert.NotContains(t, label, token[:len(token)*2/3])
			assert.False(t, labels[label], "%s is the label of two keys", label)
			labels[label] = true
		}
	}
}

func TestMaskHidesValuesByTheirNames(t *testing.T) {
	for _, form := range []string{
		"user=me&pass=%s&n=1", "user[password]=%s", "user%%5Bpw%%5D=%s", "--passphrase=%s", `{"pin": "%s"}`, `{"password":"a&%s"}`,
		`{"token":%s}`, `{"api_key":["%s"]}`, `{'secret': '%s'}`, `{"q":"login(password: \"%s\")"}`, `{"v":"{\"token\":\"%s\"}"}`,
		`<login password="%s">`, "X-Key:%s", "Cookie: a=1; b=%s", "sent Bearer %s", "me:%s@host",
		"<a:Password type='x'>%s</a:Password>", "user: me\npassword: %s\n", "Content-Disposition: form-data; name=\"pwd\"\r\n\r\n%s\r\n",
	} {
		assert.NotContains(t, text.Mask(fmt.Sprintf(form, "12345678")), "1234", form)
	}
	const harmless = `?author=ann&shipping=2 {"max_tokens":200,"spin":"up"}`
	assert.Equal(t, harmless, text.Mask(harmless))
}

func TestRecordsKeepIDsAndStayJSON(t *testing.T) {
	for given, want := range map[string]string{
		`{"id": "550e8400-e29b-41d4-a716-446655440000", "n": 1e999}`: "",
		`["token", {"a": "key"}]`:                                    "",
		`{"headers": {"Authorization": "Basic x"}, "n": 1}`:          `{"headers": {"Authorization":"…"}, "n": 1}`,
		`{"token":{"a":[1]},"pin":1234,"n":[]}`:                      `{"token":"…","pin":"…","n":[]}`,
		`[1, "http://h/?api_key=sk_live_1", "is hunter2"]`:           `[1, "http://h/?api_key=…", "is …"]`,
		`not JSON, password=x`:                                       `not JSON, password=…`,
	} {
		assert.Equal(t, cmp.Or(want, given), text.MaskJSON(given, "hunter2"))
	}
}

func TestAKnownSecretIsHiddenHoweverItIsEscaped(t *testing.T) {
	assert.Equal(t, "… … … … ab", text.Mask(`a/b+c a%2Fb%2Bc a\/b+c a%2Fb+c ab`, "a/b+c", "ab"))
	assert.Equal(t, []string{"me:pw", "k1"}, text.Secrets("https://me:pw@h/?q=1&key=k1"))
}

func TestACommandLineHidesItsSecrets(t *testing.T) {
	for _, secret := range []string{
		"-uadmin:pw", "--user=admin:pw", "-U a:pw", "--oauth2-bearer pw", "-b s=pw", "-bs=pw", "--api-key pw", "https://a:pw@h/", "API_TOKEN=pw",
	} {
		assert.NotContains(t, text.Command(strings.Fields("curl "+secret)), "pw", secret)
	}
	assert.Equal(t, `python3 -u job.py 'it'\''s' ''`, text.Command([]string{"python3", "-u", "job.py", "it's", ""}))
}
