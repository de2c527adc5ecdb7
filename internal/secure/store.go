package secure

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// A store is what some key or trust stores hold.
type store struct {
	// wantKeys is false for a trust store, whose keys may have another password.
	wantKeys              bool
	password, keyPassword string

	keys         []crypto.PrivateKey
	certificates []*x509.Certificate
}

func readAuthorities(content []byte, password string) (*x509.CertPool, error) {
	s := store{password: password}
	if err := s.add(content); err != nil {
		return nil, err
	}
	if len(s.certificates) == 0 {
		return nil, errors.New("it has no certificate")
	}
	return pool(s.certificates), nil
}

func pool(certificates []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, c := range certificates {
		p.AddCert(c)
	}
	return p
}

// readIdentity returns the first key that has a certificate, with its chain.
func readIdentity(contents [][]byte, password, keyPassword string) (*tls.Certificate, error) {
	s := store{wantKeys: true, password: password, keyPassword: cmp.Or(keyPassword, password)}
	for _, content := range contents {
		if err := s.add(content); err != nil {
			return nil, err
		}
	}
	for _, key := range s.keys {
		signer, ok := key.(crypto.Signer)
		if !ok {
			continue
		}
		public, ok := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
		if leaf := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool { return ok && public.Equal(c.PublicKey) }); leaf >= 0 {
			return &tls.Certificate{PrivateKey: key, Leaf: s.certificates[leaf], Certificate: s.chain(leaf)}, nil
		}
	}
	if len(s.keys) == 0 {
		return nil, errors.New("there is no private key")
	}
	return nil, errors.New("there is no certificate for the private key")
}

// chain returns a certificate and its issuers, whatever their order in the store.
func (s *store) chain(next int) (chain [][]byte) {
	for left := slices.Clone(s.certificates); next >= 0; {
		c := left[next]
		chain = append(chain, c.Raw)
		left = slices.DeleteFunc(left, c.Equal)
		next = slices.IndexFunc(left, func(issuer *x509.Certificate) bool { return c.CheckSignatureFrom(issuer) == nil })
	}
	return chain
}

func (s *store) add(content []byte) error {
	switch {
	case bytes.HasPrefix(content, []byte{0xfe, 0xed, 0xfe, 0xed}):
		return s.addJKS(content)
	case bytes.Contains(content, []byte("-----BEGIN ")):
		return s.addPEM(content)
	case bytes.HasPrefix(content, []byte{0x30}):
		return s.addPKCS12(content)
	}
	return errors.New("it is not PEM, PKCS12 or JKS")
}

// addCertificate leaves out what Go can't parse, as a bundle of public authorities has some.
func (s *store) addCertificate(der []byte) {
	if c, err := x509.ParseCertificate(der); err == nil {
		s.certificates = append(s.certificates, c)
	}
}

func (s *store) addKey(key crypto.PrivateKey, err error) error {
	if err != nil {
		return errors.New("the private key can't be read; is ssl.key.password right?")
	}
	s.keys = append(s.keys, key)
	return nil
}

// pemBlock takes any space for a line break, since continued lines in a
// properties file lose theirs. encoding/pem does not.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z\d ]+)-----(.*?)(-----END [A-Z\d ]+-----|$)`)

func (s *store) addPEM(content []byte) error {
	for _, m := range pemBlock.FindAllStringSubmatch(string(content), -1) {
		kind := m[1]
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(m[2]), ""))
		switch {
		case kind != "CERTIFICATE" && !s.wantKeys:
			continue
		case strings.Contains(m[2], "DEK-Info:"):
			return errors.New("the key has OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`")
		case err != nil || m[3] == "":
			return fmt.Errorf("a PEM block of type %s is damaged or cut short", kind)
		}
		switch kind {
		case "CERTIFICATE":
			s.addCertificate(der)
		case "PRIVATE KEY":
			err = s.addKey(x509.ParsePKCS8PrivateKey(der))
		case "RSA PRIVATE KEY":
			err = s.addKey(x509.ParsePKCS1PrivateKey(der))
		case "EC PRIVATE KEY":
			err = s.addKey(x509.ParseECPrivateKey(der))
		case "ENCRYPTED PRIVATE KEY":
			if err = s.addKey(pkcs8.ParsePKCS8PrivateKey(der, []byte(s.keyPassword))); err != nil {
				err = fmt.Errorf("%w If so, encrypt it anew with `openssl pkcs8 -topk8 -v2 aes256`", err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) addPKCS12(content []byte) error {
	key, first, rest, err := pkcs12.DecodeChain(content, s.password)
	if err == nil {
		s.keys, s.certificates = append(s.keys, key), append(append(s.certificates, first), rest...)
		return nil
	}
	trusted, asTrustStore := pkcs12.DecodeTrustStore(content, s.password)
	switch {
	case asTrustStore == nil:
		s.certificates = append(s.certificates, trusted...)
		return nil
	case !s.wantKeys:
		err = asTrustStore
	}
	return fmt.Errorf("the PKCS12 store can't be read, so check its password or export it as PEM: %w", err)
}

// withoutPassword returns a JKS store with the digest that an empty password gives it.
// Java reads a trust store without its password, which only vouches for the contents.
func withoutPassword(jks []byte) []byte {
	const salt = "Mighty Aphrodite" // of the format
	rest := bytes.NewReader(jks)
	_ = keystore.New().Load(rest, nil) // only to find the digest, which need not end the file
	entries := jks[:max(len(jks)-rest.Len()-sha1.Size, 0)]
	digest := sha1.Sum(slices.Concat([]byte(salt), entries))
	return slices.Concat(entries, digest[:])
}

func (s *store) addJKS(content []byte) error {
	jks := keystore.New(keystore.WithOrderedAliases())
	if s.password == "" {
		content = withoutPassword(content)
	}
	if err := jks.Load(bytes.NewReader(content), []byte(s.password)); err != nil {
		return fmt.Errorf("the JKS store can't be read; is its password right? %w", err)
	}
	for _, alias := range jks.Aliases() {
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			s.addCertificate(entry.Certificate.Content)
			continue
		}
		chain, err := jks.GetPrivateKeyEntryCertificateChain(alias)
		if err != nil {
			return err
		}
		for _, c := range chain {
			s.addCertificate(c.Content)
		}
		if s.wantKeys {
			entry, _ := jks.GetPrivateKeyEntry(alias, []byte(s.keyPassword)) // empty after an error, which fails next
			if err := s.addKey(x509.ParsePKCS8PrivateKey(entry.PrivateKey)); err != nil {
				return err
			}
		}
	}
	return nil
}
