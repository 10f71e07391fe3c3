//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// proxy sends n requests through thr to nginx, and returns their time and thr's peak memory.
func (b *bench) proxy(n int) trial {
	return b.spending(n, func(name string) ([]float64, error) {
		to, err := b.nginxURL()
		if err != nil {
			return nil, err
		}
		cmd := b.command("thr", "proxy", roomy, "--name", name, "--to", to)
		out, err := cmd.StdoutPipe()
		if err = errors.Join(err, cmd.Start()); err != nil {
			return nil, err
		}
		defer halt(cmd)
		var url string
		if _, err := fmt.Fscanln(out, &url); err != nil {
			return nil, fmt.Errorf("read the proxy's URL: %w", err)
		}
		start := time.Now()
		errGet := getMany(strings.TrimSuffix(url, "/"), n)
		wall := time.Since(start)
		peak, err := peakOf(cmd.Process.Pid)
		return []float64{wall.Seconds(), peak}, errors.Join(errGet, err)
	})
}

// getMany makes n requests, each for a new path, from 16 clients.
func getMany(base string, n int) error {
	const clients = 16
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}, Timeout: 30 * time.Second}
	defer client.CloseIdleConnections()
	var wg sync.WaitGroup
	errs := make([]error, clients)
	for c := range clients {
		wg.Go(func() {
			for i := c; i < n && errs[c] == nil; i += clients {
				errs[c] = get(client, base+"/"+strconv.Itoa(i))
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func get(client *http.Client, url string) error {
	resp, err := client.Get(url)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(resp.Body)
	return errors.Join(err, resp.Body.Close(), expect("status", resp.StatusCode, http.StatusOK), expect("lines", countLines(body), 1))
}
