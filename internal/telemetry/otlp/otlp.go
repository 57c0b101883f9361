// Package otlp exports Deputy's spans over OTLP/HTTP.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"deputy/internal/redact"
	"deputy/internal/telemetry"
)

// Config is the tracing section of the configuration. OpenTelemetry's OTEL_ variables work too.
type Config struct {
	// URL is a collector's, such as http://collector:4318. The default is $OTEL_EXPORTER_OTLP_ENDPOINT; with neither, nothing is traced.
	URL     string                   `yaml:"url"`
	Headers map[string]redact.Secret `yaml:"headers"`
}

// Start turns tracing on, if it is wanted. Stop sends what is left.
func Start(ctx context.Context, c Config, version string, log *slog.Logger) (stop func(), err error) {
	if cmp.Or(c.URL, os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) == "" ||
		strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return func() {}, nil
	}
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export spans", "error", err) }))
	exporter, err := otlptracehttp.New(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "deputy"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(self))
	off := telemetry.Use(provider)
	return func() {
		off()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if err := provider.Shutdown(grace); err != nil {
			log.Warn("cannot export the last spans", "error", err)
		}
	}, nil
}

func (c Config) options() (options []otlptracehttp.Option, err error) {
	if c.URL != "" {
		u, err := url.Parse(strings.TrimSpace(c.URL))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("tracing.url must be an address like http://collector:4318")
		}
		u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1/traces") + "/v1/traces"
		options = append(options, otlptracehttp.WithEndpointURL(u.String()))
	}
	if len(c.Headers) > 0 {
		headers := map[string]string{}
		for name, value := range c.Headers {
			headers[name] = value.Reveal()
		}
		options = append(options, otlptracehttp.WithHeaders(headers))
	}
	return options, nil
}
