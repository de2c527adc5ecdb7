package secure

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/penstock-go/penstock/internal/props"
)

// TLS is how connections are encrypted.
type TLS struct {
	config *tls.Config
	// roots is nil unless the authorities come from a file.
	roots *watched[*x509.CertPool]
	// anyHost accepts a trusted certificate whatever host it names.
	anyHost bool
}

// Changes reports whether [TLS.Config] can differ from one call to the next.
func (t *TLS) Changes() bool { return t.roots != nil }

// Config returns the settings for a connection that is made now.
func (t *TLS) Config() *tls.Config {
	c := t.config.Clone()
	if t.roots != nil {
		c.RootCAs = t.roots.get()
	}
	if t.anyHost {
		also := c.VerifyConnection
		c.InsecureSkipVerify = true // the only way to leave the name out of the check
		c.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: c.RootCAs, Intermediates: pool(state.PeerCertificates[1:])}
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			if also != nil {
				return also(state)
			}
			return nil
		}
	}
	return c
}

// Dialer returns a function that connects with the settings of the moment.
// Callbacks in one tls.Config could not do that: they are not told which host
// was dialled if it is an IP address.
func (t *TLS) Dialer(timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: t.Config()}).DialContext(ctx, network, address)
	}
}

type tlsProperties struct {
	trustFile, trustText, trustPassword                     props.Value
	storeFile, keyFile, keyText, chainFile, chainText       props.Value
	storePassword, keyPassword, protocol, versions, ciphers props.Value
	anyHost                                                 bool
}

func askTLS(s *props.Set) tlsProperties {
	p := tlsProperties{
		trustFile: s.Get("ssl.truststore.location", "ssl.ca.location"), trustText: s.Get("ssl.truststore.certificates", "ssl.ca.pem"),
		trustPassword: s.Get("ssl.truststore.password"), storeFile: s.Get("ssl.keystore.location"),
		keyFile: s.Get("ssl.key.location"), keyText: s.Get("ssl.keystore.key", "ssl.key.pem"),
		chainFile: s.Get("ssl.certificate.location"), chainText: s.Get("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
		storePassword: s.Get("ssl.keystore.password"), keyPassword: s.Get("ssl.key.password"),
		protocol: s.Get("ssl.protocol"), versions: s.Get("ssl.enabled.protocols"), ciphers: s.Get("ssl.cipher.suites"),
	}
	if p.trustFile.Text == "probe" { // librdkafka's word for the system's authorities
		p.trustFile.Text = ""
	}
	props.Choose(s.Get("ssl.endpoint.identification.algorithm"), &p.anyHost, map[string]bool{"https": false, "": true, "none": true})
	// Each of these stores shows its own type.
	s.Check([]props.Fixed{{Names: "ssl.keystore.type ssl.truststore.type", Values: "PKCS12 JKS PEM", Why: "or JKS or PEM; for other stores, set Config.TLS"}})
	return p
}

// build returns own, which may be nil, with the changes that p asks for.
func (p tlsProperties) build(own *tls.Config, log *slog.Logger) *TLS {
	t := &TLS{config: cmp.Or(own, &tls.Config{}).Clone(), anyHost: p.anyHost}
	p.limit(t.config)

	if from := oneOf(p.trustFile, p.trustText); from != nil {
		roots := watch(from, log, func(stores [][]byte) (*x509.CertPool, error) { return readAuthorities(stores[0], p.trustPassword.Text) })
		if roots != nil && from[0].isFile {
			t.roots = roots
		} else if roots != nil {
			t.config.RootCAs = roots.get()
		}
	}

	from := slices.Concat(oneOf(p.keyFile, p.keyText), oneOf(p.chainFile, p.chainText))
	if p.storeFile.Text != "" {
		from = oneOf(p.storeFile, cmp.Or(nonEmpty(p.keyFile), nonEmpty(p.keyText), nonEmpty(p.chainFile), nonEmpty(p.chainText)))
	}
	if len(from) > 0 {
		identity := watch(from, log, func(stores [][]byte) (*tls.Certificate, error) {
			return readIdentity(stores, p.storePassword.Text, p.keyPassword.Text)
		})
		t.config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return identity.get(), nil }
	}
	return t
}

// oneOf returns whichever is given, of a file's name and the text itself.
func oneOf(file, text props.Value) []source {
	switch {
	case file.Text != "" && text.Text != "":
		file.Faultf("%s is given too; keep one", text.Name)
	case file.Text != "":
		return []source{{file, true}}
	case text.Text != "":
		return []source{{text, false}}
	}
	return nil
}

func nonEmpty(v props.Value) props.Value {
	if v.Text == "" {
		return props.Value{}
	}
	return v
}

// limit narrows the versions and ciphers. Nothing older than TLS 1.2 is spoken.
func (p tlsProperties) limit(c *tls.Config) {
	const v12, v13 = tls.VersionTLS12, tls.VersionTLS13
	allow := func(v props.Value, versions []uint16) {
		if v.Text == "" {
			return
		}
		versions = slices.DeleteFunc(versions, func(n uint16) bool { return n < max(c.MinVersion, v12) || n > cmp.Or(c.MaxVersion, v13) })
		if len(versions) == 0 {
			v.Faultf("it leaves nothing to speak of TLS 1.2 and 1.3")
			return
		}
		c.MinVersion, c.MaxVersion = slices.Min(versions), slices.Max(versions)
	}

	var versions []uint16
	for _, item := range p.versions.List() {
		var version uint16
		props.Choose(item, &version, map[string]uint16{"TLSv1": 0, "TLSv1.1": 0, "TLSv1.2": v12, "TLSv1.3": v13})
		versions = append(versions, version)
	}
	allow(p.versions, versions)
	if !p.versions.Given && props.Choose(p.protocol, &versions, map[string][]uint16{"TLS": {v12, v13}, "TLSv1.2": {v12}, "TLSv1.3": {v12, v13}}) {
		allow(p.protocol, versions)
	}

	// As in Java, a list may have suites that this side lacks. Go takes all of TLS 1.3's, or none.
	var suites []uint16
	versions = nil
	for _, suite := range tls.CipherSuites() {
		if slices.ContainsFunc(p.ciphers.List(), func(v props.Value) bool { return v.Is(suite.Name) }) {
			suites, versions = append(suites, suite.ID), append(versions, suite.SupportedVersions...)
			c.CipherSuites = suites
		}
	}
	allow(p.ciphers, versions)
}
