//go:build unix

package cmd_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestRealSDKsStopAtTheCap needs Node, and installs the SDKs in a folder of your choice:
//
//	SDK_DIR=/tmp/sdks go test ./cmd -run RealSDKs -v
func TestRealSDKsStopAtTheCap(t *testing.T) {
	dir := os.Getenv("SDK_DIR")
	if dir == "" {
		t.Skip("SDK_DIR is not set")
	}
	script, err := os.ReadFile("../testdata/sdk/calls.mjs")
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "calls.mjs"), script, 0o600))
	installed := finish(newSite(t).command("npm", "install", "--prefix", dir, "--ignore-scripts", "openai", "@anthropic-ai/sdk", "@google/genai"), "")
	require.Zero(t, installed.status, installed.stderr)

	run := func(t *testing.T, s *site, p *provider, use situation) {
		cmd := s.command("thr", "proxy", fmt.Sprint(use.Cap, " usd/ever"), "--name", "api", "--price", providerPrices, "--to", p.URL, "-v",
			"--", "node", filepath.Join(dir, "calls.mjs"))
		cmd.Env = append(cmd.Env, "OPENAI_BASE_URL="+p.URL+"/v1", "ANTHROPIC_BASE_URL="+p.URL, "GOOGLE_GEMINI_BASE_URL="+p.URL)
		settings, _ := json.Marshal(use)
		got := finish(cmd, string(settings))
		require.Zero(t, got.status, got.stderr)
		assert.Equal(t, use.AtOnce, strings.Count(got.stdout, fmt.Sprint("(", use.Cap, " usd/ever)")), got.stdout)
		assert.Regexp(t, `thr: budget \\?"api\\?" is spent`, got.stdout)
		assert.Equal(t, use.AtOnce, strings.Count(got.stderr, ": 402, "), "each refusal comes once:\n%s", got.stderr)
	}
	for _, use := range situations {
		for _, api := range use.APIs {
			t.Run(use.Name+"/"+api, func(t *testing.T) {
				s, p := newSite(t), newProvider(t)
				use := use
				use.APIs = []string{api}
				if api == "embeddings" {
					use.Cap /= 20
				}
				run(t, s, p, use)
				use.check(t, s, p)
			})
		}
	}
}
