package editor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agentuser/internal/model/job"
)

// addManaged gives sandboxes the admin's settings for the agents. Where a file
// of ours has the same name, the admin's keys outrank ours and the rest stay, as
// an agent may not work without them. A file that cannot be parsed is shown as it is.
func addManaged(plan *job.Plan, paths []string) {
	for _, path := range paths {
		name := strings.TrimPrefix(path, "/etc/")
		if ours, clashes := plan.Etc[name]; clashes {
			theirs, err := os.ReadFile(path)
			if err != nil { // nor could the agent
				continue
			}
			merged, err := merge(filepath.Ext(path), []byte(ours), theirs)
			if plan.Etc[name] = string(merged); err == nil {
				continue
			}
			delete(plan.Etc, name)
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s lacks the settings that an agent needs in a sandbox, as it cannot be parsed: %v", path, err))
		}
		plan.Managed = append(plan.Managed, path)
	}
}

func merge(extension string, ours, theirs []byte) ([]byte, error) {
	decode, encode := json.Unmarshal, json.Marshal
	if extension == ".toml" {
		decode, encode = toml.Unmarshal, toml.Marshal
	}
	var over, under map[string]any
	if err := errors.Join(decode(theirs, &over), decode(ours, &under)); err != nil {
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
