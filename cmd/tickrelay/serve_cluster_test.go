package main

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/internal/testkit/natstest"
	"github.com/tickrelay/tickrelay/relay"
)

var clusterFullLoad = flag.Bool("cluster-full-load", false, "load-test the cluster with unreliable messages, which needs a quiet machine")

func clusterMust[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startClusterNode runs serve on a free port, and returns its address when it has joined.
func startClusterNode(t *testing.T, binary, url string) string {
	for range 5 { // another test may take the port first
		free := clusterMust(net.ListenPacket("udp", "127.0.0.1:0"))
		address := free.LocalAddr().String()
		_ = free.Close()
		command := exec.Command(binary, "serve", "--listen", address, "--cluster", url, "--advertise", address)
		lines := bufio.NewScanner(clusterMust(command.StdoutPipe()))
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
		for lines.Scan() {
			if lines.Text() == "cluster tickrelay as "+address {
				return address
			}
		}
	}
	t.Fatal("the node did not start")
	return ""
}

func TestClusterSpreadsALoadTest(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "tickrelay.exe")
	if output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	url := natstest.Start(t, nil).URL()
	nodes := []string{startClusterNode(t, binary, url), startClusterNode(t, binary, url), startClusterNode(t, binary, url)}
	conn := clusterMust(nats.Connect(url, nats.Timeout(time.Minute)))
	defer conn.Close()
	claims := clusterMust(conn.SubscribeSync("$KV.tickrelay.room.>"))
	clusterMust(clusterMust(jetstream.New(conn)).AccountInfo(t.Context())) // a round trip, after which the subscription stands

	load := []string{"--bots", "96", "--room-size", "2", "--mode", "ordered", "--duration", "1s"}
	if *clusterFullLoad {
		load = []string{"--bots", "384", "--room-size", "8"}
	}
	command := exec.Command(binary, append([]string{"loadtest", "--json", "--addr", strings.Join(nodes, ",")}, load...)...)
	command.Stderr = t.Output()
	output, err := command.Output()
	var report struct{ Delivered float64 }
	if err != nil || json.Unmarshal(output, &report) != nil || report.Delivered < 0.999 {
		t.Errorf("%v: %s", err, output)
	}

	holders, rooms := map[string]string{}, map[string]int{}
	for len(holders) < 48 {
		write := clusterMust(claims.NextMsg(time.Minute))
		var claim struct {
			Lease    string
			Reserved bool
		}
		// Attempts show here too, so the last writer counts.
		if json.Unmarshal(write.Data, &claim) == nil && !claim.Reserved {
			holders[write.Subject] = claim.Lease
		}
	}
	for _, lease := range holders {
		if rooms[lease]++; rooms[lease] == 25 {
			t.Error("a node holds more than half of the rooms")
		}
	}
	t.Logf("delivered %v; rooms by node: %v", report.Delivered, rooms)
}

// writeClusterCertificate makes one that serves as authority, server and client.
func writeClusterCertificate(t *testing.T) (certFile, keyFile string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate := clusterMust(x509.CreateCertificate(rand.Reader, template, template, public, private))
	return writeClusterFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		writeClusterFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: clusterMust(x509.MarshalPKCS8PrivateKey(private))}))
}

func writeClusterFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// requireClusterCredentials makes the server trust one operator, and returns the file of a user under it.
func requireClusterCredentials(t *testing.T, options *natsserver.Options) string {
	operator, accounts := clusterMust(nkeys.CreateOperator()), new(natsserver.MemAccResolver)
	newAccount := func(storage int64) nkeys.KeyPair {
		key := clusterMust(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(clusterMust(key.PublicKey()))
		claims.Limits.DiskStorage = storage
		_ = accounts.Store(claims.Subject, clusterMust(claims.Encode(operator))) // never fails
		return key
	}
	options.TrustedOperators = []*jwt.OperatorClaims{jwt.NewOperatorClaims(clusterMust(operator.PublicKey()))}
	options.AccountResolver, options.SystemAccount = accounts, clusterMust(newAccount(0).PublicKey())
	user := clusterMust(nkeys.CreateUser())
	token := clusterMust(jwt.NewUserClaims(clusterMust(user.PublicKey())).Encode(newAccount(jwt.NoLimit)))
	return writeClusterFile(t, clusterMust(jwt.FormatUserConfig(token, clusterMust(user.Seed()))))
}

func joinByClusterFlags(flags clusterFlags) error {
	config := relay.Config{Address: "127.0.0.1:0"}
	if err := flags.configure(&config); err != nil {
		return usageError{err}
	}
	if config.Node != flags.Advertise {
		return fmt.Errorf("the node is called %q", config.Node)
	}
	server := clusterMust(relay.Listen(config))
	defer server.Close()
	stop, err := flags.start(context.Background(), server, zerolog.Nop())
	if err == nil {
		stop()
	}
	return err
}

func TestClusterUsesCredentialsAndTLS(t *testing.T) {
	flags := clusterFlags{Advertise: "relay.example:7777"}
	flags.ClusterCert, flags.ClusterKey = writeClusterCertificate(t)
	flags.ClusterCA = flags.ClusterCert
	pair, authorities := clusterMust(tls.LoadX509KeyPair(flags.ClusterCert, flags.ClusterKey)), x509.NewCertPool()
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
		{clusterFlags{Cluster: url}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: ":7777"}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: "0.0.0.0:7777"}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: "relay.example:0"}, "--advertise must"},
		{clusterFlags{Cluster: url, Advertise: address, AdvertiseWS: "http://relay.example"}, "--advertise-ws must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterName: "a.b"}, "--cluster-name must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterReplicas: 6}, "--cluster-replicas must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterLease: 1500 * time.Millisecond}, "--cluster-lease must"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterCreds: filepath.Join(t.TempDir(), "none")}, "--cluster-creds:"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterCA: writeClusterFile(t, []byte("text"))}, "--cluster-tls-ca:"},
		{clusterFlags{Cluster: url, Advertise: address, ClusterKey: "key.pem"}, "go together"},
		{clusterFlags{Cluster: "nats://user:hunter2@[", Advertise: address}, "malformed"},
	} {
		if err := joinByClusterFlags(c.flags); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
