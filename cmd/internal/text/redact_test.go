package text_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/cmd/internal/text"
)

func TestBrief(t *testing.T) {
	for given, want := range map[string]string{
		"https://me:pa@ss@a.test/x?page=3&appid=abc":       "https://a.test/x?page=3&appid=…",
		"https://a.test/bot123456:AAHdqTcvCH1vGWJxfSeofSA": "https://a.test/bot123456:AAHd…",
		`{"api_key": "short", "n": 1}`:                     `{"api_key": "…", "n": 1}`,
		"Authorization: Bearer abc":                        "Authorization: …",
		"me@a.test żółć":                                   "me@a.test żółć",
		"a\x1b[2J\xff\u202e":                               `a\x1b[2J\xff\u202e`,
	} {
		assert.Equal(t, want, text.Brief(given))
	}
}
