package recording

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"deputy/internal/incident"
)

const (
	caseFile       = "case.json"
	metricsFile    = "metrics.csv"
	logsFile       = "logs.jsonl"
	topologyFile   = "topology.json"
	changesFile    = "changes.json"
	sweepFile      = "sweep.json"
	kubernetesFile = "kubernetes.json"
)

type caseJSON struct {
	AlertTime     moment   `json:"alert_time"`
	AlertService  string   `json:"alert_service,omitempty"`
	AlertServices []string `json:"alert_services,omitempty"`
	Namespace     string   `json:"namespace,omitempty"`
}

type topologyJSON struct {
	Edges []incident.Edge `json:"edges"`
}

// sweepJSON holds what a live sweep knows and the other files have no place for.
type sweepJSON struct {
	Findings []incident.Finding `json:"findings,omitempty"`
	Gaps     []incident.Gap     `json:"gaps,omitempty"`
	Columns  []columnJSON       `json:"columns,omitempty"`
	// LogOrigins are numbered from 1 by the lines' "origin".
	LogOrigins []incident.Origin `json:"log_origins,omitempty"`
}

type columnJSON struct {
	Service string `json:"service"`
	Metric  string `json:"metric"`
	incident.Origin
}

// Open reads the recording in dir. Its errors name the file and the line.
func Open(dir string) (*Recording, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, incident.Invalid("%s is not a folder. A recording is a folder that holds %s.", dir, caseFile)
	}
	var (
		r        Recording
		o        = &r.Observation
		about    caseJSON
		topology topologyJSON
		sweep    sweepJSON
	)
	found := map[string]bool{}
	for _, file := range []struct {
		name string
		read func(io.Reader) error
	}{
		{caseFile, into(&about)},
		{topologyFile, into(&topology)},
		{sweepFile, into(&sweep)},
		{changesFile, func(in io.Reader) (err error) { o.Changes, err = readChanges(in); return err }},
		{metricsFile, func(in io.Reader) (err error) { o.Series, err = readMetrics(in, sweep.Columns); return err }},
		{logsFile, func(in io.Reader) (err error) { o.Logs, err = readLogs(in, sweep.LogOrigins); return err }},
		{kubernetesFile, func(io.Reader) error { return nil }}, // the Kubernetes source reads it
	} {
		in, err := OpenFile(dir, file.name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		err = file.read(in)
		in.Close()
		if err != nil {
			return nil, incident.Invalid("%s: %v", filepath.Join(dir, file.name), err)
		}
		found[file.name] = true
	}
	switch {
	case !found[caseFile]:
		return nil, incident.Invalid("%s has no %s, which gives the alert's time.", dir, caseFile)
	case about.AlertTime.IsZero():
		return nil, incident.Invalid("%s has no alert_time. Give it in unix seconds.", filepath.Join(dir, caseFile))
	case !found[metricsFile] && !found[logsFile] && !found[kubernetesFile] && !found[changesFile] && !found[sweepFile]:
		return nil, incident.Invalid("%s holds no evidence. Add %s, %s or %s.", dir, metricsFile, logsFile, kubernetesFile)
	}
	for i, e := range topology.Edges {
		if e.Caller == "" || e.Callee == "" {
			return nil, incident.Invalid("%s: edge %d needs a caller and a callee", filepath.Join(dir, topologyFile), i+1)
		}
	}
	r.AlertAt, r.Alerted, r.Namespace = about.AlertTime.Time, about.AlertServices, about.Namespace
	if len(r.Alerted) == 0 && about.AlertService != "" {
		r.Alerted = []string{about.AlertService}
	}
	o.Edges, o.Findings, o.Gaps = topology.Edges, sweep.Findings, sweep.Gaps
	if found[sweepFile] {
		return &r, nil // Deputy wrote it, with the names and the gaps that it saw
	}
	r.unifyNames()
	if !found[metricsFile] && !found[kubernetesFile] {
		o.Gaps = append(o.Gaps, incident.Gap{Source: r.Name(), Reason: "there is no " + metricsFile})
	} else if found[metricsFile] && (len(o.Series) == 0 || len(o.Series[0].Times) == 0) {
		o.Gaps = append(o.Gaps, incident.Gap{Source: r.Name(), Reason: metricsFile + " has no samples"})
	}
	return &r, nil
}

// OpenFile opens dir/name or else dir/name.gz, as text. With neither, its error is fs.ErrNotExist.
func OpenFile(dir, name string) (io.ReadCloser, error) {
	path := filepath.Join(dir, name)
	file, err := os.Open(path)
	var in io.Reader = file
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = os.Open(path + ".gz"); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
		} else if err == nil {
			if in, err = gzip.NewReader(file); err != nil {
				file.Close()
				return nil, incident.Invalid("%s.gz is not a gzip file: %v", path, err)
			}
		}
	}
	if err != nil {
		return nil, incident.Invalid("%v", err)
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(in, unicode.BOMOverride(transform.Nop)), file}, nil
}

// into returns a reader of one JSON document.
func into[T any](v *T) func(io.Reader) error {
	return func(in io.Reader) error {
		data, err := io.ReadAll(in)
		if err != nil {
			return err
		}
		return decode(data, v)
	}
}

func decode[T any](data []byte, v *T) error {
	err := json.Unmarshal(data, v)
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", line(bad.Offset), err)
	}
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s cannot be a JSON %s", line(bad.Offset), cmp.Or(bad.Field, "the document"), bad.Value)
	}
	return err
}

// readChanges takes {"changes": [...]} or the bare list.
func readChanges(in io.Reader) ([]incident.Change, error) {
	data, err := io.ReadAll(in)
	if err != nil {
		return nil, err
	}
	var file struct {
		Changes []struct {
			incident.Change
			At   moment `json:"at"`
			Time moment `json:"time"` // as the other files spell it
		} `json:"changes"`
	}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		err = decode(data, &file.Changes)
	} else if err = decode(data, &file); err == nil && file.Changes == nil {
		err = errors.New(`expected a list of changes, or {"changes": [...]}`)
	}
	if err != nil {
		return nil, err
	}
	var changes []incident.Change
	for i, c := range file.Changes {
		if c.Change.At = cmp.Or(c.At, c.Time).Time; c.Change.At.IsZero() || strings.TrimSpace(c.Service) == "" {
			return nil, fmt.Errorf(`change %d needs a "service" and a time in "at"`, i+1)
		}
		c.Service = strings.TrimSpace(c.Service)
		changes = append(changes, c.Change)
	}
	return changes, nil
}
