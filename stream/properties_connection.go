package stream

import (
	"cmp"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/props"
	"github.com/penstock-go/penstock/internal/secure"
)

// brokerAddress allows a listener's name in front, as Java does.
var brokerAddress = regexp.MustCompile(`^(?:[\w-]+://)?((?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?)$`)

func (c *Config) applyConnection(s *props.Set) {
	if servers := s.Get("bootstrap.servers", "metadata.broker.list"); servers.Given {
		c.Brokers = nil
		for _, server := range servers.List() {
			if m := brokerAddress.FindStringSubmatch(server.Text); m != nil {
				c.Brokers = append(c.Brokers, m[1])
			} else {
				server.Faultf("%s is not host:port", server.Quoted())
			}
		}
		if len(servers.List()) == 0 {
			servers.Faultf("it is empty; give at least one host:port")
		}
	}
	if id := s.Get("client.id"); id.Text != "" {
		c.addOption(id, kgo.ClientID(id.Text))
	}
	timeout := func(name string, option func(time.Duration) kgo.Opt) (d time.Duration) {
		if v := s.Get(name); v.Millis(&d) {
			c.addOption(v, option(d))
		}
		return d
	}
	timeout("request.timeout.ms", kgo.RequestTimeoutOverhead)
	timeout("default.api.timeout.ms", kgo.RetryTimeout)
	timeout("connections.max.idle.ms", kgo.ConnIdleTimeout)
	timeout("metadata.max.age.ms", kgo.MetadataMaxAge)
	c.applySecurity(s, timeout("socket.connection.setup.timeout.ms", kgo.DialTimeout))

	first, most := 100*time.Millisecond, time.Second // Java's defaults
	if a, b := s.Get("retry.backoff.ms").Millis(&first), s.Get("retry.backoff.max.ms").Millis(&most); a || b {
		c.Client = append(c.Client, kgo.RetryBackoffFn(func(fails int) time.Duration { return min(first<<min(max(fails-1, 0), 12), most) }))
	}
}

// addOption adds what a property stands for, if that is within franz-go's bounds.
func (c *Config) addOption(v props.Value, option kgo.Opt) {
	if err := kgo.ValidateOpts(kgo.MetadataMinAge(100*time.Millisecond), option); err != nil {
		v.Faultf("%v", err)
	}
	c.Client = append(c.Client, option)
}

// tlsDialer marks the option that applySecurity adds, so that it can replace it.
type tlsDialer struct{ kgo.Opt }

func (c *Config) applySecurity(s *props.Set, dialTimeout time.Duration) {
	settings := secure.Read(s, c.TLS, c.SASL, cmp.Or(c.Logger, slog.Default()))
	if !settings.Chosen {
		return
	}
	c.TLS, c.SASL = nil, settings.SASL
	c.Client = slices.DeleteFunc(c.Client, func(o kgo.Opt) bool { _, ours := o.(tlsDialer); return ours })
	switch {
	case settings.TLS == nil:
	case hasDialer(c.Client):
		s.Get("security.protocol").Faultf("TLS can't be added to the dialer in Config.Client; have that dialer do it")
	case settings.TLS.Changes():
		c.Client = append(c.Client, tlsDialer{kgo.Dialer(settings.TLS.Dialer(cmp.Or(dialTimeout, 10*time.Second)))})
	default:
		c.TLS = settings.TLS.Config()
	}
}

// hasDialer goes by franz-go's refusal of a dialer beside TLS, as its options are opaque.
func hasDialer(options []kgo.Opt) bool {
	return slices.ContainsFunc(options, func(o kgo.Opt) bool {
		return o != nil && kgo.ValidateOpts(o) == nil && kgo.ValidateOpts(o, kgo.DialTLS()) != nil
	})
}
