package config

import (
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"
)

// paths says where a path in the file starts from, so that it means the same whichever folder Deputy is run in.
type paths struct{ dir, home string }

// resolve makes a setting's value absolute if the setting names a file or a folder.
func (p paths) resolve(key string, value *yaml.Node) {
	if key != "kubeconfig" && key != "dir" && !strings.HasSuffix(key, "_dir") && !strings.HasSuffix(key, "_file") {
		return
	}
	if value.Kind == yaml.AliasNode {
		*value = *value.Alias
	}
	if isNull(value) || value.Value == "" || filepath.IsAbs(value.Value) {
		return
	}
	if rest, inHome := strings.CutPrefix(value.Value, "~/"); inHome && p.home != "" {
		value.Value = filepath.Join(p.home, rest)
	} else {
		value.Value = filepath.Join(p.dir, value.Value)
	}
}
