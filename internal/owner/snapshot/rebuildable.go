package snapshot

import (
	"io"
	"slices"
	"strings"
	"time"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// AgentTimes are the file times between which an agent may have written the folder.
// Both are zero if none has.
type AgentTimes struct{ First, Last int64 }

func (a AgentTimes) cover(t int64) bool { return t != 0 && change.NotBefore(t, a.First) && t <= a.Last }

// markerDelay is how long after making its folder a tool has made its marker.
const markerDelay = time.Minute

// isRebuildable reports whether a tool can make the folder again.
//
// An agent can plant a marker, or give a folder a telling name. So what a state has
// once held stays, and a marker that may be an agent's counts only in a folder
// that has a name which tools use, and was made together with it.
func (s *scanner) isRebuildable(in *folder, name string, dir *tree.Dir, info tree.Info) bool {
	old := in.previous.Find(name)
	if in.against.Find(name).Holds() || old.Holds() && old.Kind == tree.Folder {
		return false
	}
	marker := markerOf(dir)
	if marker.Kind != tree.File && !isAlwaysRebuildable(name) {
		return false
	}
	switch {
	case old.Omitted == Rebuildable && old.Inode == info.Inode:
		return true
	case slices.ContainsFunc(in.previous, func(e Entry) bool { return e.Holds() && e.Kind == tree.Folder && e.Inode == info.Inode }) && info.Born < s.PreviousBegan:
		return false // it has been renamed
	case info.Born < s.Agent.First && s.Agent.cover(info.Changed) && info.Changed != info.Modified:
		return false // it may have been, before any state saw it
	case isAlwaysRebuildable(name), !s.Agent.cover(marker.Changed) && !s.Agent.cover(marker.Born): // handing a file back to the owner changes it later
		return true
	}
	return isUsualForMarkers(name) && info.Born >= s.Agent.First && time.Duration(marker.Changed-info.Born) < markerDelay
}

// markerOf finds what shows a folder to be a cache (https://bford.info/cachedir/) or a virtual environment.
func markerOf(dir *tree.Dir) tree.Info {
	const signature = "Signature: 8a477f597d28d172789f06886806bc55"
	if tag, err := dir.Read("CACHEDIR.TAG"); err == nil {
		defer tag.Close()
		if start, _ := io.ReadAll(io.LimitReader(tag, int64(len(signature)))); string(start) == signature {
			info, _ := tree.StatFile(tag)
			return info
		}
	}
	info, _ := dir.Stat("pyvenv.cfg") // what cannot be seen is no marker
	return info
}

func isAlwaysRebuildable(name string) bool {
	return slices.Contains([]string{"node_modules", "__pycache__", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".tox", ".nox"}, name)
}

func isUsualForMarkers(name string) bool {
	return slices.Contains([]string{"target", ".venv", "venv", ".cache", ".gradle"}, name) || strings.HasPrefix(name, ".") && strings.HasSuffix(name, "_cache")
}
