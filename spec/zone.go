package spec

import (
	"strings"
	"time"
	_ "time/tzdata" // zones must work on machines without a zone database
	"unicode"
)

func (s *scanner) zone() *time.Location {
	ahead := *s
	ahead.spaces()
	if !ahead.accept("@") {
		return nil
	}
	ahead.spaces()
	name := ahead.take(isNoSeparator)
	*s = ahead
	upper := strings.ToUpper(name)
	switch upper {
	case "LOCAL":
		return time.Local
	case "UTC":
		return time.UTC
	}
	// Usual spellings come first, so that letter case never splits a budget.
	area, place, _ := strings.Cut(name, "/")
	for _, spelling := range [...]string{
		titled(name), upper, strings.ToUpper(area) + "/" + titled(place), titled(area) + "/" + strings.ToUpper(place), name,
	} {
		if zone, err := time.LoadLocation(spelling); err == nil && spelling != "" {
			return zone
		}
	}
	refuse("unknown time zone %q\nwrite @UTC, @local or an IANA name such as @America/Los_Angeles", name)
	return nil
}

func titled(name string) string {
	previous := '/'
	return strings.Map(func(r rune) rune {
		starts := !unicode.IsLetter(previous)
		previous = r
		if starts {
			return unicode.ToUpper(r)
		}
		return unicode.ToLower(r)
	}, name)
}
