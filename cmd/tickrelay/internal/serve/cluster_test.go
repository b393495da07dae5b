package serve

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/logging"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/usage"
	"github.com/tickrelay/tickrelay/internal/testkit/fixture"
	"github.com/tickrelay/tickrelay/internal/testkit/natstest"
	"github.com/tickrelay/tickrelay/relay"
)

// requireClusterCredentials makes the server trust one operator, and returns the file of a user under it.
func requireClusterCredentials(t *testing.T, options *natsserver.Options) string {
	operator, accounts := fixture.Must(nkeys.CreateOperator()), new(natsserver.MemAccResolver)
	newAccount := func(storage int64) nkeys.KeyPair {
		key := fixture.Must(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(fixture.Must(key.PublicKey()))
		claims.Limits.DiskStorage = storage
		_ = accounts.Store(claims.Subject, fixture.Must(claims.Encode(operator))) // never fails
		return key
	}
	options.TrustedOperators = []*jwt.OperatorClaims{jwt.NewOperatorClaims(fixture.Must(operator.PublicKey()))}
	options.AccountResolver, options.SystemAccount = accounts, fixture.Must(newAccount(0).PublicKey())
	user := fixture.Must(nkeys.CreateUser())
	token := fixture.Must(jwt.NewUserClaims(fixture.Must(user.PublicKey())).Encode(newAccount(jwt.NoLimit)))
	return fixture.File(t, "user.creds", string(fixture.Must(jwt.FormatUserConfig(token, fixture.Must(user.Seed())))))
}

func joinByClusterFlags(flags clusterFlags) error {
	config := relay.Config{Address: "127.0.0.1:0"}
	if err := flags.configure(&config); err != nil {
		return usage.Fault(err)
	}
	if config.Node != flags.Advertise {
		return fmt.Errorf("the node is called %q", config.Node)
	}
	server := fixture.Must(relay.Listen(config))
	defer server.Close()
	stop, err := flags.start(context.Background(), server, &logging.Output{Log: zerolog.Nop(), Stdout: io.Discard})
	if err == nil {
		stop()
	}
	return err
}

func TestClusterUsesCredentialsAndTLS(t *testing.T) {
	flags := clusterFlags{Advertise: "relay.example:7777"}
	flags.ClusterCert, flags.ClusterKey = fixture.Certificate(t)
	flags.ClusterCA = flags.ClusterCert
	pair, authorities := fixture.Must(tls.LoadX509KeyPair(flags.ClusterCert, flags.ClusterKey)), x509.NewCertPool()
	authorities.AddCert(pair.Leaf)
	flags.Cluster = natstest.Start(t, func(options *natsserver.Options) {
		options.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert}
		options.TLSVerify, options.TLSTimeout, options.AuthTimeout = true, 60, 60
		flags.ClusterCreds = requireClusterCredentials(t, options)
	}).URL()
	if err := joinByClusterFlags(flags); err != nil {
		t.Fatal(err)
	}
	for missing, omit := range map[string]func(*clusterFlags){
		"credentials": func(f *clusterFlags) { f.ClusterCreds = "" },
		"authority":   func(f *clusterFlags) { f.ClusterCA = "" },
		"certificate": func(f *clusterFlags) { f.ClusterCert, f.ClusterKey = "", "" },
	} {
		lacking := flags
		if omit(&lacking); joinByClusterFlags(lacking) == nil {
			t.Errorf("it joined without the %s", missing)
		}
	}
}

func TestClusterSettingsAreRefusedByName(t *testing.T) {
	const url, address = "nats://127.0.0.1:1", "relay.example:7777"
	for _, c := range []struct {
		flags clusterFlags
		want  string
	}{
		{clusterFlags{Advertise: address}, "need --cluster"},
		{clusterFlags{MoveRooms: true}, "need --cluster"},
		{clusterFlags{Cluster: url}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: ":7777"}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: "0.0.0.0:7777"}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: "relay.example:0"}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: address, AdvertiseWS: "http://relay.example"}, "--advertise-ws must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterName: "a.b"}, "--cluster-name must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterReplicas: 6}, "--cluster-replicas must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterLease: 1500 * time.Millisecond}, "--cluster-lease must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterCreds: filepath.Join(t.TempDir(), "none")}, "--cluster-creds:"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterCA: fixture.File(t, "ca.pem", "text")}, "--cluster-tls-ca:"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterKey: "key.pem"}, "go together"},
		{clusterFlags{Cluster: "nats://user:hunter2@[", Advertise: address}, "malformed"},
	} {
		if err := joinByClusterFlags(c.flags); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
