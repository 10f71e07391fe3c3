//go:build !race

package simulation

import (
	"context"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	lua "github.com/yuin/gopher-lua"
)

// A server stands in for Redis on the fake clock. It runs the real scripts.
type server struct {
	mu      sync.Mutex
	now     func() time.Time
	strings map[string]string
	hashes  map[string]map[string]string
	expires map[string]time.Time
	vm      *lua.LState
	commit  *lua.LFunction
}

// theServer is emptied for each seed, since compiling the script costs as much as a seed does.
var theServer = sync.OnceValue(func() *server {
	s := &server{vm: lua.NewState()}
	s.vm.SetGlobal("struct", s.vm.SetFuncs(s.vm.NewTable(), map[string]lua.LGFunction{"pack": pack, "unpack": unpack}))
	s.vm.SetGlobal("redis", s.vm.SetFuncs(s.vm.NewTable(), map[string]lua.LGFunction{"call": s.call, "sha1hex": sha1hex}))
	source, err := os.ReadFile("../../redisstore/commit.lua")
	if err == nil {
		s.commit, err = s.vm.LoadString(string(source))
	}
	if err != nil {
		panic(err)
	}
	return s
})

func (s *server) flush() {
	s.strings, s.hashes, s.expires = map[string]string{}, map[string]map[string]string{}, map[string]time.Time{}
}

func (s *server) remove(key string) {
	delete(s.strings, key)
	delete(s.hashes, key)
	delete(s.expires, key)
}

func (s *server) expire() {
	now := s.now()
	for key, at := range s.expires {
		if !at.After(now) {
			s.remove(key)
		}
	}
}

func (s *server) process(cmd redis.Cmder) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	var args []string
	for _, arg := range cmd.Args() {
		if data, isBytes := arg.([]byte); isBytes {
			args = append(args, string(data))
		} else {
			args = append(args, fmt.Sprint(arg))
		}
	}
	switch cmd := cmd.(type) {
	case *redis.ScanCmd:
		keys := slices.Sorted(maps.Keys(s.strings))
		cmd.SetVal(slices.DeleteFunc(keys, func(key string) bool {
			matches, _ := path.Match(args[3], key)
			return !matches
		}), 0)
	case *redis.SliceCmd:
		values := make([]any, len(args)-1)
		for i, key := range args[1:] {
			if value, found := s.strings[key]; found {
				values[i] = value
			}
		}
		cmd.SetVal(values)
	case *redis.Cmd:
		reply, err := s.eval(args)
		cmd.SetVal(reply)
		return err
	default:
		panic("the simulated server lacks " + cmd.Name())
	}
	return nil
}

func (s *server) eval(args []string) (string, error) {
	script := s.commit
	if args[0] == "eval" {
		var err error
		if script, err = s.vm.LoadString(args[1]); err != nil {
			panic(err)
		}
	}
	keys, _ := strconv.Atoi(args[2])
	s.vm.SetGlobal("KEYS", s.table(args[3:3+keys]...))
	s.vm.SetGlobal("ARGV", s.table(args[3+keys:]...))
	s.vm.Push(script)
	s.vm.Call(0, 1)
	defer s.vm.Pop(1)
	return s.vm.ToString(-1), nil
}

func (s *server) table(values ...string) *lua.LTable {
	table := s.vm.CreateTable(len(values), 0)
	for _, value := range values {
		table.Append(lua.LString(value))
	}
	return table
}

func (s *server) call(vm *lua.LState) int {
	var reply lua.LValue = lua.LNumber(1)
	key := vm.ToString(2)
	value, number := s.strings[key], func(i int) int { return int(vm.ToNumber(i)) }
	switch command := vm.ToString(1); command {
	case "TIME":
		now := s.now()
		reply = s.table(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
	case "GET":
		reply = lua.LString(value)
	case "GETRANGE":
		end := number(4) + 1
		if end == 0 || end > len(value) {
			end = len(value)
		}
		reply = lua.LString(value[min(number(3), end):end])
	case "SET":
		s.strings[key] = vm.ToString(3)
		delete(s.expires, key)
	case "SETRANGE":
		s.strings[key] = vm.ToString(4) + value[len(vm.ToString(4)):]
	case "APPEND":
		s.strings[key] += vm.ToString(3)
	case "PERSIST":
		delete(s.expires, key)
	case "PEXPIRE":
		s.expires[key] = s.now().Add(time.Duration(vm.ToNumber(3)) * time.Millisecond)
	case "HSET":
		s.hashes[key] = map[string]string{}
		for i := 3; i < vm.GetTop(); i += 2 {
			s.hashes[key][vm.ToString(i)] = vm.ToString(i + 1)
		}
	case "HMGET":
		reply = vm.NewTable()
		if hash := s.hashes[key]; hash != nil {
			reply = s.table(hash[vm.ToString(3)], hash[vm.ToString(4)])
		}
	default:
		panic("the simulated server lacks " + command)
	}
	vm.Push(reply)
	return 1
}

func sha1hex(vm *lua.LState) int {
	sum := sha1.Sum([]byte(vm.ToString(1)))
	vm.Push(lua.LString(hex.EncodeToString(sum[:])))
	return 1
}

// pack and unpack know the formats of Redis's struct library that the script uses.
func pack(vm *lua.LState) int {
	var out []byte
	arg := 2
	for _, format := range vm.ToString(1) {
		switch format {
		case 'd':
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(float64(vm.CheckNumber(arg))))
		case 'i', 'I':
			out = binary.LittleEndian.AppendUint32(out, uint32(int64(vm.CheckNumber(arg))))
		case 'B':
			out = append(out, byte(vm.CheckNumber(arg)))
		case 'c':
			out = append(out, vm.CheckString(arg)...)
		default:
			continue
		}
		arg++
	}
	vm.Push(lua.LString(out))
	return 1
}

func unpack(vm *lua.LState) int {
	data, n := vm.CheckString(2)[vm.OptInt(3, 1)-1:], 0
	for _, format := range vm.ToString(1) {
		switch format {
		case 'd':
			vm.Push(lua.LNumber(math.Float64frombits(binary.LittleEndian.Uint64([]byte(data[:8])))))
			data = data[8:]
		case 'c':
			vm.Push(lua.LString(data[:4]))
			data = data[4:]
		default:
			continue
		}
		n++
	}
	return n
}

// A wire is one process's connection to the server.
type wire struct {
	server *server
	oneWay time.Duration
	trips  int
	// loseReply makes the next command take effect, and then fail.
	loseReply bool
}

func (w *wire) DialHook(next redis.DialHook) redis.DialHook { return next }

func (w *wire) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (w *wire) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(_ context.Context, cmd redis.Cmder) error {
		time.Sleep(w.oneWay)
		err := w.server.process(cmd)
		time.Sleep(w.oneWay)
		w.trips++
		if w.loseReply {
			w.loseReply = false
			return errors.New("the reply was lost")
		}
		return err
	}
}
