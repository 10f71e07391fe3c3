//go:build linux

package main

import (
	"fmt"
	"sync"
)

// keyedRows time flood control on a log, beside the one-liners that people use for it.
func (b *bench) keyedRows() []row {
	const lines, objects, keys = 2_000_000, 500_000, 5000
	log := sync.OnceValue(func() []byte {
		return makeLines(lines, func(i int) string {
			return fmt.Sprintf("2024-09-24T10:00:00Z user-%d GET /items/%d 200", i*7919%keys, i)
		})
	})
	json := sync.OnceValue(func() []byte {
		return makeLines(objects, func(i int) string {
			return fmt.Sprintf(`{"time":"2024-09-24T10:00:00Z","level":"info","user":"user-%d","path":"/items/%d","status":200}`, i*7919%keys, i)
		})
	})
	passes := func(input func() []byte, want int, argv ...string) trial {
		return func() ([]float64, error) { return b.timeLines(input(), want, argv...) }
	}
	jq := side{"`jq -r .user`", passes(json, objects, "jq", "-r", ".user"), faster(5)}
	return []row{
		{"keyed lines: 2 million over 5,000 keys, `--drop`", 5, elapsed, []side{
			{name: "thr", trial: passes(log, 5*keys, "thr", "5/1m", "--by", "field:2", "--drop")},
			{"`mawk '++n[$2]<=5'`", passes(log, 5*keys, "mawk", "++n[$2]<=5"), faster(2)},
		}},
		{"keyed lines: 2 million over 5,000 keys, limit not binding", 5, elapsed, []side{
			{name: "thr", trial: passes(log, lines, "thr", "1000/1m", "--by", "field:2")},
			{"`mawk '++n[$2]<=1000'`", passes(log, lines, "mawk", "++n[$2]<=1000"), level()},
		}},
		{"keyed lines: 500,000 by a JSON key, `--drop`", 5, elapsed, []side{
			{name: "thr", trial: passes(json, 5*keys, "thr", "5/1m", "--by", "json:user", "--drop")}, jq,
		}},
		{"keyed lines: 500,000 by a JSON key, limit not binding", 5, elapsed, []side{
			{name: "thr", trial: passes(json, objects, "thr", "1000/1m", "--by", "json:user")}, jq,
		}},
	}
}
