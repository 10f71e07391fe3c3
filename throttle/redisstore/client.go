package redisstore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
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
	// secure adds thr's own TLS options, which are no longer in url.
	secure func(*tls.Config)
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
	secure, err := takeTLSOptions(u)
	return address{url: u, shown: u.Scheme + "://" + u.Host + u.Path, secure: secure}, err
}

// takeTLSOptions removes from a URL the options that go-redis lacks, and returns what applies them.
func takeTLSOptions(u *url.URL) (func(*tls.Config), error) {
	query, given := u.Query(), false
	take := func(name string) string {
		defer query.Del(name)
		given = given || query.Has(name)
		return query.Get(name)
	}
	authority, certificate, key := take("tls_ca_file"), take("tls_cert_file"), take("tls_key_file")
	eachHost := take("tls_verify_node_host") == "true"
	u.RawQuery = query.Encode()
	if given && u.Scheme != "rediss" {
		return nil, errors.New("the store's tls_ options need rediss://")
	}
	var own tls.Config
	if authority != "" {
		pem, err := os.ReadFile(authority)
		own.RootCAs = x509.NewCertPool()
		if !own.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls_ca_file: %w", cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
	}
	if certificate != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(key, certificate))
		if err != nil {
			return nil, fmt.Errorf("tls_cert_file and tls_key_file: %w", err)
		}
		own.Certificates = []tls.Certificate{pair}
	}
	return func(config *tls.Config) {
		if !given {
			return
		}
		config.RootCAs, config.Certificates = own.RootCAs, own.Certificates
		if eachHost {
			config.ServerName = "" // so each is checked against the address that it is dialled at
		}
	}, nil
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
	a.secure(o.TLSConfig)
	return redis.NewClient(o), nil
}

func (a address) sentinelClient() (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DisableIdentity = noRetries, 1, true, true
	o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, dialTimeout), cmp.Or(o.ReadTimeout, ioTimeout)
	a.secure(o.TLSConfig)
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
	a.secure(o.TLSConfig)
	return redis.NewClusterClient(o), nil
}
