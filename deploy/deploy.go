// Package deploy holds the files that run Deputy elsewhere, and embeds the one that `deputy init` hands out.
package deploy

import _ "embed"

// SlackManifest describes the Slack app, for Socket Mode.
//
//go:embed slack-manifest.yaml
var SlackManifest string
