package secure

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-go/penstock/internal/props"
)

type saslProperties struct {
	mechanism, jaas, user, password props.Value
	oauth                           oauthProperties
	// foreign are those that ask for Java code, or a way to log in that is not built in.
	foreign []props.Value
}

func askSASL(s *props.Set) saslProperties {
	p := saslProperties{
		mechanism: s.Get("sasl.mechanism", "sasl.mechanisms"), jaas: s.Get("sasl.jaas.config"),
		user: s.Get("sasl.username"), password: s.Get("sasl.password"), oauth: askOAuth(s),
	}
	builtIn := []string{"", "OAuthBearerLoginCallbackHandler", "DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"}
	p.foreign = slices.DeleteFunc(s.All("sasl.client.callback.handler.class sasl.login.callback.handler.class sasl.login.class "+
		"sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.assertion.*"), func(v props.Value) bool { return slices.Contains(builtIn, className(v.Text)) })
	if p.mechanism.Is("AWS_MSK_IAM") || p.mechanism.Is("GSSAPI") {
		p.foreign = slices.Insert(p.foreign, 0, p.mechanism)
	}
	s.All("sasl.kerberos.*") // these matter only to GSSAPI
	return p
}

// build returns the mechanism that p describes, or own where it can't.
func (p saslProperties) build(own []sasl.Mechanism, log *slog.Logger) []sasl.Mechanism {
	credentials := cmp.Or(p.jaas.Text, p.user.Text, p.password.Text, p.oauth.url.Text) != ""
	switch {
	case len(own) > 0 && (len(p.foreign) > 0 || !credentials):
		return own
	case len(p.foreign) > 0:
		v, advice := p.foreign[0], "this way to log in is not built in; set Config.SASL before Apply"
		if v.Is("AWS_MSK_IAM") || strings.Contains(v.Text, ".msk.") {
			advice = "MSK's IAM needs AWS's credentials; set Config.SASL before Apply, with franz-go's pkg/sasl/aws"
		}
		v.Faultf("%s", advice)
		return nil
	case !p.mechanism.Given:
		p.mechanism.Faultf("it is missing; set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER, or set Config.SASL before Apply")
		return nil
	}

	var module string
	var given map[string]string
	var err error
	if p.jaas.Text != "" {
		if module, given, err = parseJAAS(p.jaas.Text); err != nil {
			p.jaas.Faultf("%w", err)
			return nil
		}
	}
	type login struct {
		modules []string
		build   func(jaas *props.Set, verbatim map[string]string) sasl.Mechanism
	}
	byPassword := login{[]string{"PlainLoginModule", "ScramLoginModule"}, p.byPassword}
	byToken := login{[]string{"OAuthBearerLoginModule"}, func(jaas *props.Set, _ map[string]string) sasl.Mechanism { return p.oauth.build(jaas, log) }}
	var chosen login
	if !props.Choose(p.mechanism, &chosen, map[string]login{"PLAIN": byPassword, "SCRAM-SHA-256": byPassword, "SCRAM-SHA-512": byPassword, "OAUTHBEARER": byToken}) {
		return nil
	}
	if module != "" && !slices.Contains(chosen.modules, module) {
		p.jaas.Faultf("%s needs %s, not %s; for another module, set Config.SASL", p.mechanism.Text, strings.Join(chosen.modules, " or "), module)
		return nil
	}
	options := props.New(given)
	mechanism := chosen.build(options, given)
	if err := options.Err(); err != nil {
		p.jaas.Faultf("%w", err)
	}
	return []sasl.Mechanism{mechanism}
}

// byPassword takes the JAAS options verbatim, as spaces within their quotes count.
func (p saslProperties) byPassword(jaas *props.Set, verbatim map[string]string) sasl.Mechanism {
	jaas.All("username password serviceName user_*")
	if p.jaas.Text != "" && cmp.Or(p.user.Text, p.password.Text) != "" {
		p.jaas.Faultf("sasl.username or sasl.password is given too; keep one or the other")
	}
	auth := scram.Auth{User: cmp.Or(p.user.Text, verbatim["username"]), Pass: cmp.Or(p.password.Text, verbatim["password"]), IsToken: jaas.Get("tokenauth").Is("true")}
	if auth.User == "" || auth.Pass == "" {
		p.mechanism.Faultf("%s needs a username and a password, in sasl.jaas.config or as sasl.username and sasl.password", p.mechanism.Text)
	}
	switch {
	case p.mechanism.Is("PLAIN"):
		return plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism()
	case p.mechanism.Is("SCRAM-SHA-256"):
		return auth.AsSha256Mechanism()
	}
	return auth.AsSha512Mechanism()
}
