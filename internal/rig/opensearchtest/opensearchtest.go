// Package opensearchtest runs a real OpenSearch on loopback. It takes seconds to start, so a package starts it once.
package opensearchtest

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"deputy/internal/rig"
)

// Start returns the address of a server that runs until the test ends.
func Start(t testing.TB) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	script, err := filepath.EvalSymlinks(rig.Program(t, "opensearch", "opensearch"))
	must(err)
	installed := filepath.Dir(filepath.Dir(script))
	// A home of its own leaves the installation untouched. TempDir's parent is closed to other accounts.
	home, err := os.MkdirTemp("", "opensearch")
	must(err)
	t.Cleanup(func() { os.RemoveAll(home) })
	must(os.CopyFS(filepath.Join(home, "config"), os.DirFS(filepath.Join(installed, "config"))))
	for _, dir := range []string{"plugins", "extensions", "modules", "bin", "tmp"} {
		must(os.Mkdir(filepath.Join(home, dir), 0o755))
	}
	must(os.Symlink(filepath.Join(installed, "lib"), filepath.Join(home, "lib")))
	must(os.CopyFS(filepath.Join(home, "modules", "transport-netty4"), os.DirFS(filepath.Join(installed, "modules", "transport-netty4"))))
	addr := rig.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	_, transport, _ := net.SplitHostPort(rig.FreeAddr(t))
	cmd := exec.Command(rig.Program(t, "opensearch", "java"), "-Xms384m", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-javaagent:"+filepath.Join(installed, "agent", "opensearch-agent.jar"), "--add-opens=java.base/java.nio=ALL-UNNAMED", "-Dlog4j2.disable.jmx=true",
		"-Djava.io.tmpdir="+filepath.Join(home, "tmp"), "-Dopensearch.path.home="+home, "-Dopensearch.path.conf="+filepath.Join(home, "config"),
		"-Dopensearch.distribution.type=tar", "-cp", filepath.Join(installed, "lib", "*"), "org.opensearch.bootstrap.OpenSearch",
		"-Ediscovery.type=single-node", "-Enetwork.host=127.0.0.1", "-Ehttp.port="+port, "-Etransport.port="+transport,
		"-Ecluster.routing.allocation.disk.threshold_enabled=false")
	if cmd.Dir = home; os.Geteuid() == 0 { // OpenSearch refuses root
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		must(filepath.WalkDir(home, func(path string, _ os.DirEntry, _ error) error { return os.Lchown(path, nobody, nobody) }))
	}
	rig.Start(t, cmd)
	rig.Eventually(t, "OpenSearch", func() bool {
		resp, err := http.Get("http://" + addr + "/_cluster/health?wait_for_status=yellow")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return "http://" + addr
}
