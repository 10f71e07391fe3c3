package fetch

import "sync"

// maxDenials is how many 401s or 403s in a row stop a host, so that an expired
// token does not burn the quota.
const maxDenials = 10

// denials counts them for the hosts whose latest answer was one.
type denials struct {
	mu     sync.Mutex
	inARow map[string]int
}

func (d *denials) note(host string, denied bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case denied && d.inARow == nil:
		d.inARow = map[string]int{host: 1}
	case denied:
		d.inARow[host]++
	case d.inARow[host] < maxDenials:
		delete(d.inARow, host)
	}
}

// left returns how many more requests may be risked on the host.
func (d *denials) left(host string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.inARow[host]; n > 0 {
		return maxDenials - n
	}
	return 1 << 30
}
