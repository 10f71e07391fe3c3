package llm

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/tidwall/match"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// The kinds of token, in the order of --price.
const (
	plainInput = iota
	output
	cacheRead
	cacheWrite
	kinds
)

// A usage counts tokens of each kind.
type usage [kinds]int64

func (u usage) input() int64 { return u[plainInput] + u[cacheRead] + u[cacheWrite] }

// A price is what a million tokens of each kind cost, for the models that match a glob.
type price struct {
	models     string
	perMillion [kinds]*big.Rat
}

var decimal = regexp.MustCompile(`^\d{0,9}\.?\d{1,9}$`)

// ParsePrice checks one --price, and returns it as a budget stores it.
func ParsePrice(flag string) (string, error) {
	flag = strings.ToLower(strings.Join(strings.Fields(flag), ""))
	_, err := parsePrice(flag)
	return flag, err
}

func parsePrice(flag string) (p price, err error) {
	p.models = "*"
	if models, list, named := strings.Cut(flag, "="); named {
		p.models, flag = models, list
	}
	numbers := strings.Split(flag, ",")
	for i, number := range numbers {
		if p.models == "" || len(numbers) < 2 || i >= kinds || !decimal.MatchString(number) {
			return p, errors.New("write [MODEL=]IN,OUT[,CACHE_READ[,CACHE_WRITE]] for a million tokens, as in 3,15 or 'small*=0.15,0.6'")
		}
		p.perMillion[i], _ = new(big.Rat).SetString(number)
	}
	// Providers charge up to the input price for reading a cache, and up to twice that for writing one.
	for kind, factor := range map[int]int64{cacheRead: 1, cacheWrite: 2} {
		most := times(p.perMillion[plainInput], factor)
		if p.perMillion[kind] == nil {
			p.perMillion[kind] = most
		} else if p.perMillion[kind].Cmp(times(most, factor)) > 0 {
			return p, errors.New("a cache price is far above the input price; write decimals with a point, as in 2.5,10")
		}
	}
	return p, nil
}

func times(r *big.Rat, n int64) *big.Rat { return new(big.Rat).Mul(r, big.NewRat(n, 1)) }

// priceOf returns the price whose glob matches the model and says most about it. Of equals, the last counts.
func priceOf(model string, prices []string) (best price, err error) {
	for _, flag := range prices {
		p, err := parsePrice(flag)
		if err != nil {
			return p, fmt.Errorf("price %q: %w", flag, err)
		}
		if match.Match(strings.ToLower(model), p.models) && p.letters() >= best.letters() {
			best = p
		}
	}
	if best.models == "" {
		err = text.WithHint(fmt.Errorf("no price matches the model %q", text.Shorten(model, maxModel)), "add --price 'MODEL=IN,OUT'")
	}
	return best, err
}

// letters is how much of a model's name the glob states.
func (p price) letters() int { return len(p.models) - strings.Count(p.models, "*") }

// of returns the cost of the tokens, rounded up to a millionth.
func (p price) of(u usage, unit string) throttle.Cost {
	total := new(big.Rat)
	for kind, n := range u {
		total.Add(total, times(p.perMillion[kind], n))
	}
	whole, millionths, fits := spec.Split(total.Quo(total, big.NewRat(1e6, 1)))
	if !fits {
		whole = spec.MaxCount
	}
	return throttle.Cost{Unit: unit, Amount: whole, Millionths: millionths}
}
