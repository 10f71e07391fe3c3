// Command actor plays the programs and the server that .ci/windows needs.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"
)

func main() {
	if err := act(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func act(role string, args []string) error {
	switch role {
	case "echo":
		_, err := fmt.Printf("[%s]\n", args[0])
		return err
	case "parent":
		return exec.Command(os.Args[0], "tick", args[0]).Run()
	case "tick":
		return tick(args[0])
	case "get":
		return get(os.Getenv("THR_URL") + args[0])
	case "serve":
		return serve()
	}
	return fmt.Errorf("unknown role %q", role)
}

// tick rewrites a file for a minute, to show that the process lives.
func tick(path string) error {
	for range 600 {
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// get asks for a URL three times, and prints each status.
func get(url string) error {
	for range 3 {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, response.Body)
		fmt.Println(response.StatusCode)
	}
	return nil
}

// serve prints its URL, and then the path of each request, which is also the answer.
func serve() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(io.MultiWriter(os.Stdout, w), r.URL.Path)
	}))
}
