package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	dialTimeout = 2 * time.Second
	ioTimeout   = 2 * time.Second
	// noRetries keeps go-redis from resending a script that may have run.
	noRetries = -1
)

// An address is a parsed store URL.
type address struct {
	url *url.URL
	// shown has no credentials, in the user part or the query.
	shown string
}

func parseAddress(location string) (address, error) {
	u, err := url.Parse(strings.TrimSpace(location))
	// A stray "/", "?" or "#" in a password moves its rest to where it would be shown.
	if err != nil || u.Host != "" && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return address{}, errors.New("the store's URL is not valid; special characters in a password need percent-encoding")
	}
	u.Scheme = strings.Replace(strings.TrimPrefix(u.Scheme, "redis+"), "valkey", "redis", 1)
	if !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) {
		return address{}, fmt.Errorf("unknown kind of store %q; use a folder, redis://, rediss:// or unix://", u.Scheme)
	}
	return address{url: u, shown: u.Scheme + "://" + u.Host + u.Path}, nil
}

func (a address) newClient() (redis.UniversalClient, error) {
	switch query := a.url.Query(); {
	case query.Has("master_name"):
		return a.sentinelClient()
	case query.Has("addr"):
		return a.clusterClient()
	}
	o, err := redis.ParseURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = noRetries, 1, true
	o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, dialTimeout), cmp.Or(o.ReadTimeout, ioTimeout)
	// Each greeting that is left out saves every short run a round trip.
	o.Protocol, o.DisableIdentity = cmp.Or(o.Protocol, 2), true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(o), nil
}

func (a address) sentinelClient() (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DisableIdentity = noRetries, 1, true, true
	o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, dialTimeout), cmp.Or(o.ReadTimeout, ioTimeout)
	return redis.NewFailoverClient(o), nil
}

func (a address) clusterClient() (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DisableIdentity = noRetries, 1, true, true
	o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, dialTimeout), cmp.Or(o.ReadTimeout, ioTimeout)
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClusterClient(o), nil
}
