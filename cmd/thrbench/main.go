//go:build linux

// Thrbench runs thr and its peers in turn on the same work, and prints the
// medians as Markdown. Run it with: go -C cmd/thrbench run .
//
// It exits with 1 if a run failed or did not do its work. A missed target is
// only reported.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"regexp"
	"slices"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

type options struct {
	only *regexp.Regexp
	runs int
	base string
	list bool
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("thrbench: ")
	o := options{only: regexp.MustCompile("")}
	flag.Func("only", "run only the rows whose work matches `REGEX`", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flag.IntVar(&o.runs, "runs", 0, "take the median of `N` runs (default 1 to 7, by row)")
	flag.StringVar(&o.base, "base", "", "run thr beside its own `COMMIT`, in place of its peers")
	flag.BoolVar(&o.list, "list", false, "name the rows and exit")
	flag.Parse()
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) (err error) {
	ctx, stop := rig.Interruptible()
	defer stop()
	b := &bench{ctx: ctx}
	compared, grown := b.rows(o.only)
	if len(compared)+len(grown) == 0 {
		return fmt.Errorf("no row matches %q; see -list", o.only)
	}
	if o.list {
		for _, r := range slices.Concat(compared, grown) {
			fmt.Println(r.work)
		}
		return nil
	}

	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.open(""); err != nil {
		return err
	}
	b.printSetting()
	if o.base == "" {
		return errors.Join(comparisons.print(ctx, compared, o.runs), growth.print(ctx, grown, o.runs))
	}

	base := &bench{ctx: ctx}
	defer func() { err = errors.Join(err, base.close()) }()
	if err := base.open(o.base); err != nil {
		return err
	}
	baseCompared, baseGrown := base.rows(o.only)
	b.freshen(compared, grown)
	base.freshen(baseCompared, baseGrown)
	return changes.print(ctx, slices.Concat(
		against(compared, baseCompared, 0, ""), against(grown, baseGrown, 0, ""), against(grown, baseGrown, 1, ", at 10x"),
	), o.runs)
}

func (b *bench) rows(only *regexp.Regexp) (compared, grown []row) {
	passOver := func(r row) bool { return !only.MatchString(r.work) }
	compared = slices.Concat(b.pacingRows(), b.commandRows(), b.proxyRows(), b.sharedRows(), b.libraryRows())
	return slices.DeleteFunc(compared, passOver), slices.DeleteFunc(b.growthRows(), passOver)
}
