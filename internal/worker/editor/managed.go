package editor

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agentuser/internal/model/job"
)

// addManaged gives sandboxes the admin's settings for the agents. Where a file
// of ours has the same name, the admin's keys outrank ours and the rest stay, as
// an agent may not work without them. A file that cannot be merged is shown as it is.
func addManaged(plan *job.Plan, paths []string) {
	for _, path := range paths {
		name := strings.TrimPrefix(path, "/etc/")
		if ours, clashes := plan.Etc[name]; clashes {
			merged, err := mergeFile(path, ours)
			if plan.Etc[name] = string(merged); err == nil {
				continue
			}
			delete(plan.Etc, name)
		}
		plan.Managed = append(plan.Managed, path)
	}
}

func mergeFile(path, ours string) ([]byte, error) {
	decode, encode := json.Unmarshal, json.Marshal
	if filepath.Ext(path) == ".toml" {
		decode, encode = toml.Unmarshal, toml.Marshal
	}
	theirs, err := os.ReadFile(path)
	var over, under map[string]any
	if err := errors.Join(err, decode(theirs, &over), decode([]byte(ours), &under)); err != nil {
		return nil, err
	}
	return encode(mergeTables(under, over))
}

func mergeTables(under, over map[string]any) map[string]any {
	for key, value := range over {
		lower, bothTables := under[key].(map[string]any)
		if upper, isTable := value.(map[string]any); bothTables && isTable {
			value = mergeTables(lower, upper)
		}
		under[key] = value
	}
	return under
}
