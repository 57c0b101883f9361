// Package kubetest runs a real control plane (etcd, kube-apiserver, the controller
// manager and the scheduler) on loopback, with a stand-in for one node's kubelet.
// Starting it takes seconds, so one test starts it and gives each subtest a namespace.
package kubetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"deputy/internal/rig"
)

// A Cluster is a running control plane. Its methods act as its administrator.
type Cluster struct {
	URL        string
	admin      string
	client     *http.Client
	namespaces atomic.Int64
}

// Start runs a cluster until the test ends.
func Start(t testing.TB) *Cluster {
	t.Helper()
	program := func(name string, args ...string) {
		rig.Start(t, exec.Command(rig.Program(t, "kubernetes", name), args...))
	}
	etcd, peer, api := "http://"+rig.FreeAddr(t), "http://"+rig.FreeAddr(t), rig.FreeAddr(t)
	_, port, _ := net.SplitHostPort(api)
	c := &Cluster{URL: "https://" + api, admin: rand.Text(),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}}}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(private)
	must(t, err)
	key := write(t, string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	program("etcd", "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer, "--log-level=error")
	program("kube-apiserver", "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port,
		"--endpoint-reconciler-type=none", "--cert-dir", t.TempDir(), "--token-auth-file", write(t, c.admin+",admin,admin,system:masters\n"),
		"--authorization-mode=RBAC", "--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file", key,
		"--service-account-signing-key-file", key, "--service-cluster-ip-range=10.96.0.0/16", "--kubelet-preferred-address-types=InternalIP",
		"--disable-admission-plugins=TaintNodesByCondition", "--enable-priority-and-fairness=false")
	rig.Eventually(t, "kube-apiserver", func() bool {
		_, err := c.call(http.MethodGet, "/readyz", "", "")
		return err == nil
	})
	admin := []string{"--kubeconfig", kubeconfig(t, c.URL, c.admin), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500"}
	program("kube-controller-manager", append(admin, "--controllers=deployment,replicaset,statefulset,daemonset,job,garbagecollector,endpoint,resourcequota,serviceaccount,persistentvolume-binder")...)
	program("kube-scheduler", admin...)
	c.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: deputy}}")
	c.startKubelet(t)
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func kubeconfig(t testing.TB, server, token string) string {
	return write(t, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test, user: test}}],
clusters: [{name: test, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: test, user: {token: %q}}]}`, server, token))
}

func (c *Cluster) call(method, path, contentType, body string) (gjson.Result, error) {
	req, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	req.Header.Set("Authorization", "Bearer "+c.admin)
	req.Header.Set("Content-Type", contentType)
	resp, err := c.client.Do(req)
	if err != nil {
		return gjson.Result{}, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return gjson.ParseBytes(answer), err
}

// Do makes a request that must succeed. A PATCH is a strategic merge, and its body may be YAML.
func (c *Cluster) Do(t testing.TB, method, path, body string) gjson.Result {
	t.Helper()
	contentType := "application/json"
	if method == http.MethodPatch {
		contentType = "application/strategic-merge-patch+json"
	}
	if body != "" {
		text, err := yaml.YAMLToJSON([]byte(body))
		must(t, err)
		body = string(text)
	}
	answer, err := c.call(method, path, contentType, body)
	must(t, err)
	return answer
}

// Apply is kubectl apply --server-side, with a default namespace.
func (c *Cluster) Apply(t testing.TB, namespace, manifest string) {
	t.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		text, err := yaml.YAMLToJSON([]byte(document))
		must(t, err)
		object := gjson.ParseBytes(text)
		version, kind := object.Get("apiVersion").Str, object.Get("kind").Str
		path := "/api/v1"
		if version != "v1" {
			path = "/apis/" + version
		}
		if own := object.Get("metadata.namespace").Str; own != "" {
			path += "/namespaces/" + own
		} else if !strings.Contains(" Namespace Node PersistentVolume StorageClass ClusterRole ClusterRoleBinding ", " "+kind+" ") {
			path += "/namespaces/" + namespace
		}
		resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(version, kind))
		_, err = c.call(http.MethodPatch, path+"/"+resource.Resource+"/"+object.Get("metadata.name").Str+"?fieldManager=test&force=true", "application/apply-patch+yaml", string(text))
		must(t, err)
	}
}
