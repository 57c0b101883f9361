package kubernetes

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"deputy/internal/incident"
	"deputy/tools/kubernetes/snapshot"
	"deputy/tools/recording"
)

const recordedFile = "kubernetes.json"

// AddRecorded adds what the kubernetes.json in a recording's folder shows, if there is one.
func AddRecorded(r *recording.Recording, dir string) error {
	file, err := recording.OpenFile(dir, recordedFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	snap, err := snapshot.Read(file, r.AlertAt)
	if err != nil {
		return incident.Invalid("%s: %v", filepath.Join(dir, recordedFile), err)
	}
	snap.Logs, snap.Services = r.Observation.Logs, r.Alerted
	r.Observation.Add(snap.Observe(r.AlertAt.Add(-time.Hour)))
	return nil
}
