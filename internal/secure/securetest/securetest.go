// Package securetest makes certificates and OAuth tokens for tests.
package securetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

// Identity is a key and its certificate.
type Identity struct {
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate
}

// NewAuthority returns an identity that signs itself.
func NewAuthority() Identity { return Identity{}.Issue("") }

// Issue returns an identity for a host's name or address, or for "" an authority.
func (id Identity) Issue(host string) Identity {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	c := &x509.Certificate{
		Subject: pkix.Name{CommonName: host + rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: host == "", KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	if ip := net.ParseIP(host); ip != nil {
		c.IPAddresses = []net.IP{ip}
	} else if host != "" {
		c.DNSNames = []string{host}
	}
	if id.Key == nil {
		id = Identity{key, c}
	}
	return Identity{key, Must(x509.ParseCertificate(Must(x509.CreateCertificate(rand.Reader, c, id.Certificate, key.Public(), id.Key))))}
}

// PEM returns the certificate.
func (id Identity) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Raw}))
}

// KeyPEM returns the key, not encrypted.
func (id Identity) KeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(id.Key))}))
}

// TLS returns the settings of a server with this identity.
func (id Identity) TLS() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{id.Certificate.Raw}, PrivateKey: id.Key}}}
}

// Tokens is an OAuth token endpoint for one client. Its tokens are JWTs with no
// signature, which Kafka takes unless it is told how to check them.
type Tokens struct {
	ID, Secret string
	// Seconds is how long a token lasts.
	Seconds int
	Issued  atomic.Int32
	Down    atomic.Bool
}

// ServeHTTP grants a token for the client's credentials, with the scope asked for.
func (t *Tokens) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	id, secret, _ := r.BasicAuth()
	switch {
	case t.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case id != t.ID || secret != t.Secret || r.FormValue("grant_type") != "client_credentials":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":"not %s%s"}`, secret, r.FormValue("client_secret"))
	default:
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub":%q,"scope":%q,"jti":"%d","exp":%.3f}`, id, r.FormValue("scope"), t.Issued.Add(1), float64(time.Now().UnixMilli())/1e3+float64(t.Seconds))
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":%d}`, encode([]byte(`{"alg":"none"}`)), encode(claims), t.Seconds)
	}
}

// File writes a new file, and returns its name.
func File[T ~string | ~[]byte](tb testing.TB, content T) string {
	tb.Helper()
	name := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return name
}

// Must panics on an error that only a broken test can cause.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
