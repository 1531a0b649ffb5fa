package git

import (
	"context"
	"os/exec"

	"agentuser/internal/sys/wire"
)

// MergeText joins what two sides have changed in a text, with git's own merge and
// none of its settings. It fails if the changes overlap, the text is binary, or
// there is no git.
func MergeText(ctx context.Context, ours, base, theirs []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", "merge-file", "--stdout", "--quiet", "/proc/self/fd/3", "/proc/self/fd/4", "/proc/self/fd/5")
	cmd.Dir, cmd.Env = "/", []string{"GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
	defer func() { wire.CloseAll(cmd.ExtraFiles) }()
	for _, text := range [][]byte{ours, base, theirs} {
		file, err := wire.Buffer()
		if err != nil {
			return nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		if _, err := file.Write(text); err != nil {
			return nil, err
		}
	}
	return cmd.Output()
}
