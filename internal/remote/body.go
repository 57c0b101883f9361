package remote

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

const (
	// MaxAnswer is the most that is read of one response.
	MaxAnswer = 32 << 20
	// large is where an answer must take turns with the service's other large
	// ones, so that parallel queries cannot multiply MaxAnswer.
	large = 2 << 20
)

// ErrTooLarge is returned by a response body that goes on past MaxAnswer.
var ErrTooLarge = errors.New("the answer is over 32 MiB")

type cappedBody struct {
	io.ReadCloser
	request *http.Request
	turn    chan struct{}
	read    int
	holds   atomic.Bool
}

func (b *cappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	before := b.read
	if b.read += n; err == nil && before < large && b.read >= large {
		select {
		case b.turn <- struct{}{}:
			b.holds.Store(true)
		case <-b.request.Context().Done():
			return n, b.request.Context().Err()
		}
	}
	if err != nil {
		b.pass()
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = ErrTooLarge
	}
	return n, err
}

func (b *cappedBody) Close() error {
	b.pass()
	return b.ReadCloser.Close()
}

func (b *cappedBody) pass() {
	if b.holds.Swap(false) {
		<-b.turn
	}
}
