package localdb

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

func TestADownloadThatIsNotThePinnedOneIsNeverUnpacked(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "something else") }))
	defer mirror.Close()
	from := embedded.DownloadProvider{CacheDir: t.TempDir(), BaseURL: mirror.URL}
	for major, want := range map[string]string{"": "SHA-256 mismatch", "12": "cannot be downloaded"} {
		if _, err := download(t.Context(), from, major); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("version %q gave %v, want %q", major, err, want)
		}
	}
	if found, _ := filepath.Glob(filepath.Join(from.CacheDir, "*", "*")); len(found) > 0 {
		t.Errorf("it left %v", found)
	}
}
