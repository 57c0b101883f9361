// Package pdf reads the text of a PDF with PDFium, which runs as WebAssembly
// with no access to files. It is a leaf because that library is large.
package pdf

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/responses"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"deputy/internal/incident"
)

const (
	patience = 2 * time.Minute
	maxText  = 10 << 20
	// maxMemory is 512 MiB, in WebAssembly's pages.
	maxMemory = 8192
)

// Markdown returns a PDF's text. A line in larger type than the body becomes a
// heading; a document with none gets one for each page.
func Markdown(ctx context.Context, data []byte) (string, error) {
	pool, err := start()
	if err != nil {
		return "", fmt.Errorf("start PDFium: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	instance, err := pool.GetInstanceWithContext(ctx)
	if err != nil {
		return "", fmt.Errorf("start PDFium: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = instance.Kill() })
	pages, err := read(instance, data)
	if stop() {
		_ = instance.Close()
	}
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return "", incident.Invalid("It cannot be read as a PDF: %v.", err)
	}
	return join(pages), nil
}

var start = sync.OnceValues(func() (pdfium.Pool, error) {
	return webassembly.Init(webassembly.Config{MaxTotal: 1, MaxIdle: 1, FSConfig: wazero.NewFSConfig(), Stdout: io.Discard, Stderr: io.Discard,
		RuntimeConfig: runtimeConfig()})
})

func runtimeConfig() wazero.RuntimeConfig {
	return wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling).
		WithMemoryLimitPages(maxMemory).WithCloseOnContextDone(true)
}

type page struct {
	text string
	runs []*responses.GetPageTextStructuredRect
}

func read(instance pdfium.Pdfium, data []byte) (pages []page, err error) {
	doc, err := instance.OpenDocument(&requests.OpenDocument{File: &data})
	if err != nil {
		return nil, err
	}
	count, err := instance.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: doc.Document})
	if err != nil {
		return nil, err
	}
	size := 0
	for i := range count.PageCount {
		at := requests.Page{ByIndex: &requests.PageByIndex{Document: doc.Document, Index: i}}
		plain, err := instance.GetPageText(&requests.GetPageText{Page: at})
		if err != nil {
			return nil, err
		} else if size += len(plain.Text); size > maxText {
			return nil, fmt.Errorf("its text is over %d MiB", maxText>>20)
		}
		typed, err := instance.GetPageTextStructured(&requests.GetPageTextStructured{Page: at,
			Mode: requests.GetPageTextStructuredModeRects, CollectFontInformation: true})
		if err != nil {
			return nil, err
		}
		pages = append(pages, page{plain.Text, typed.Rects})
	}
	return pages, nil
}

func typeSize(run *responses.GetPageTextStructuredRect) float64 {
	if run.FontInformation == nil {
		return 0
	}
	return math.Round(cmp.Or(run.FontInformation.RenderedSize, run.FontInformation.Size))
}

// bodySize is the size in which most of the text is set.
func bodySize(pages []page) (body float64) {
	letters := map[float64]int{}
	for _, p := range pages {
		for _, run := range p.runs {
			if letters[typeSize(run)] += len(run.Text); letters[typeSize(run)] > letters[body] {
				body = typeSize(run)
			}
		}
	}
	return body
}

func join(pages []page) string {
	var byHeading, byPage strings.Builder
	body, headed := bodySize(pages), false
	for i, p := range pages {
		large := map[string]bool{}
		for _, run := range p.runs {
			if typeSize(run) > body*1.15 {
				large[strings.TrimSpace(run.Text)] = true
			}
		}
		fmt.Fprintf(&byPage, "\n## Page %d\n", i+1)
		for line := range strings.Lines(p.text) {
			if line = strings.TrimSpace(line); line != "" && large[line] {
				headed = true
				fmt.Fprintf(&byHeading, "\n# %s\n", line)
				continue
			} else if strings.HasPrefix(line, "#") {
				line = "    " + line // a comment in a script, not a heading
			}
			fmt.Fprintln(&byHeading, line)
			fmt.Fprintln(&byPage, line)
		}
	}
	if headed {
		return byHeading.String()
	}
	return byPage.String()
}
