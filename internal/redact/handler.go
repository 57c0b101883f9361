package redact

import (
	"context"
	"fmt"
	"log/slog"
)

// Handler masks every message and attribute before next sees it.
func Handler(next slog.Handler) slog.Handler { return handler{next} }

type handler struct{ slog.Handler }

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	masked := slog.NewRecord(r.Time, r.Level, Text(r.Message), r.PC)
	r.Attrs(func(a slog.Attr) bool {
		masked.AddAttrs(maskAttr(a))
		return true
	})
	return h.Handler.Handle(ctx, masked)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(maskAttrs(attrs))}
}

func (h handler) WithGroup(name string) slog.Handler { return handler{h.Handler.WithGroup(name)} }

func maskAttrs(attrs []slog.Attr) []slog.Attr {
	masked := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		masked[i] = maskAttr(a)
	}
	return masked
}

func maskAttr(a slog.Attr) slog.Attr {
	switch v := a.Value.Resolve(); v.Kind() {
	case slog.KindGroup:
		return slog.GroupAttrs(a.Key, maskAttrs(v.Group())...)
	case slog.KindString:
		return slog.String(a.Key, Value(a.Key, v.String()))
	case slog.KindAny:
		format := "%+v"
		if _, ok := v.Any().([]byte); ok {
			format = "%s"
		}
		return slog.String(a.Key, Value(a.Key, fmt.Sprintf(format, v.Any())))
	default:
		return slog.Attr{Key: a.Key, Value: v}
	}
}
