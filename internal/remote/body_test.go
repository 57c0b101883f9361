package remote

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
)

func TestLargeAnswersTakeTurnsAndStopAtTheCap(t *testing.T) {
	data := make([]byte, MaxAnswer+1)
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.RawQuery)
		_, _ = w.Write(data[:size])
	}))
	defer source.Close()
	client, err := Endpoint{URL: source.URL}.Client()
	if err != nil {
		t.Fatal(err)
	}
	var readers sync.WaitGroup
	for size, want := range map[int]error{large - 1: nil, large: nil, 2 * large: nil, MaxAnswer: nil, MaxAnswer + 1: ErrTooLarge} {
		readers.Go(func() {
			body, err := Get(t.Context(), client, source.URL+"?"+strconv.Itoa(size))
			if err != nil {
				t.Error(err)
				return
			}
			defer body.Close()
			if n, err := io.Copy(io.Discard, body); !errors.Is(err, want) || n != int64(min(size, MaxAnswer)) {
				t.Errorf("of %d bytes it read %d, and gave %v", size, n, err)
			}
		})
	}
	readers.Wait()
}
