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
	// timeout is for dialling and for a reply, unless the URL says otherwise.
	timeout = 2 * time.Second
	// noRetries keeps go-redis from resending a script that may have run.
	noRetries = -1
)

// An address is a parsed store URL.
type address struct {
	url *url.URL
	// shown has no credentials, in the user part or the query.
	shown string
	// These are thr's own TLS options, which are no longer in url.
	authorities  *x509.CertPool
	certificates []tls.Certificate
	eachHost     bool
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
	a := address{url: u, shown: u.Scheme + "://" + u.Host + u.Path}
	err = a.takeTLSOptions()
	return a, err
}

// takeTLSOptions moves out of the URL the options that go-redis lacks.
func (a *address) takeTLSOptions() error {
	query := a.url.Query()
	options := len(query)
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	authority, certificate, key := take("tls_ca_file"), take("tls_cert_file"), take("tls_key_file")
	a.eachHost = take("tls_verify_node_host") == "true"
	a.url.RawQuery = query.Encode()
	if len(query) < options && a.url.Scheme != "rediss" {
		return errors.New("the store's tls_ options need rediss://")
	}
	if authority != "" {
		pem, err := os.ReadFile(authority)
		a.authorities = x509.NewCertPool()
		if !a.authorities.AppendCertsFromPEM(pem) {
			return fmt.Errorf("tls_ca_file: %w", cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
	}
	if certificate+key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(key, certificate))
		if err != nil {
			return fmt.Errorf("tls_cert_file and tls_key_file: %w", err)
		}
		a.certificates = []tls.Certificate{pair}
	}
	return nil
}

// configure completes the options that every kind of client has.
func (a address) configure(dialTimeout, readTimeout *time.Duration, config *tls.Config) {
	*dialTimeout, *readTimeout = cmp.Or(*dialTimeout, timeout), cmp.Or(*readTimeout, timeout)
	if config == nil {
		return
	}
	config.RootCAs, config.Certificates = a.authorities, a.certificates
	if a.eachHost {
		config.ServerName = "" // so each is checked against the address that it is dialled at
	}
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
	// Each greeting that is left out saves every short run a round trip.
	o.Protocol, o.DisableIdentity = cmp.Or(o.Protocol, 2), true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	a.configure(&o.DialTimeout, &o.ReadTimeout, o.TLSConfig)
	return redis.NewClient(o), nil
}

func (a address) sentinelClient() (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DisableIdentity = noRetries, 1, true, true
	a.configure(&o.DialTimeout, &o.ReadTimeout, o.TLSConfig)
	return redis.NewFailoverClient(o), nil
}

func (a address) clusterClient() (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.DisableIdentity = noRetries, 1, true, true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	a.configure(&o.DialTimeout, &o.ReadTimeout, o.TLSConfig)
	return redis.NewClusterClient(o), nil
}
