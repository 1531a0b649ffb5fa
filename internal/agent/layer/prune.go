package layer

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

// uppers are all of a layer's.
type uppers struct{ usr, local, lists, rest upper }

func (l layer) openUppers() (u uppers, err error) {
	var errs [4]error
	u.usr, errs[0] = l.openUpper(system.Usr)
	u.local, errs[1] = l.openUpper(system.Local)
	u.lists, errs[2] = l.openUpper(system.Lists)
	u.rest, errs[3] = l.openUpper(system.Rest)
	if err = errors.Join(errs[:]...); err != nil {
		u.close()
	}
	return u, err
}

func (u uppers) close() {
	for _, one := range []upper{u.usr, u.local, u.lists, u.rest} {
		one.Close()
	}
}

// locate returns the upper folder that a path of the sandbox's belongs in, and its path there.
func (u uppers) locate(path string) (upper, string) {
	if inside, ok := strings.CutPrefix(path, "/usr/local/"); ok {
		return u.local, inside
	} else if inside, ok := strings.CutPrefix(path, "/usr/"); ok {
		return u.usr, inside
	} else if inside, ok := strings.CutPrefix(path, system.ListsDir+"/"); ok {
		return u.lists, inside
	}
	return u.rest, strings.TrimPrefix(path, "/")
}

// packagesPaths returns every path of the packages that the project has unpacked, and
// where their diversions have moved files to.
func (u uppers) packagesPaths() (map[string]bool, error) {
	paths := map[string]bool{}
	add := func(path string) {
		if filepath.IsAbs(path) && len(paths) < maxPaths {
			paths[unalias(filepath.Clean(path))] = true
		}
	}
	for _, d := range parseDiversions(u.lists.text("diversions")) {
		add(d.to)
	}
	for _, path := range seededPrograms() {
		add(path + divertedSuffix)
	}
	return paths, u.eachInfoLine(".list", add)
}

// eachInfoLine visits the lines of one kind of dpkg's files, for the packages that the project has unpacked.
func (u uppers) eachInfoLine(suffix string, visit func(line string)) error {
	dir, err := u.lists.Enter("info")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			for line := range strings.SplitSeq(upper{dir}.text(name), "\n") {
				visit(line)
			}
		}
	}
	return err
}

// unalias turns /bin/sh into /usr/bin/sh. Where /bin is no link to there, no package can put a file into it.
func unalias(path string) string {
	if top, _, _ := strings.Cut(path[1:], "/"); top == "bin" || top == "sbin" || strings.HasPrefix(top, "lib") {
		return "/usr" + path
	}
	return path
}

// maxPaths is several times what all of TeX Live has.
const maxPaths = 2 << 20

// changes is how the project's packages differ from the machine's that it started from.
type changes struct {
	status status
	// installed and automatic hold the versions of those that it asked for, and of their dependencies.
	installed, automatic map[string]string
	removed              []string
	// held lists those that it has put on hold, or has at another version than the machine holds.
	held []string
}

func (u uppers) changes(before base) changes {
	c := changes{status: parseStatus(u.lists.text("status")), installed: map[string]string{}, automatic: map[string]string{}}
	if len(c.status) == 0 {
		return c
	}
	isAutomatic, versions := c.status.automatic(u.rest.text(extendedStates[1:])), c.status.versions()
	for name, version := range versions {
		switch {
		case version == before.Packages[name]:
		case isAutomatic[name]:
			c.automatic[name] = version
		default:
			c.installed[name] = version
		}
	}
	for name, p := range c.status {
		if p.held && (!slices.Contains(before.Held, name) || versions[name] != before.Packages[name]) {
			c.held = append(c.held, name)
		}
	}
	for name := range before.Packages {
		if _, present := versions[name]; !present {
			c.removed = append(c.removed, name)
		}
	}
	return c
}

// prune takes out of the upper folders what hides a change of the machine's. If the machine
// has other packages than before, the project's go too. What Replay needs is on disk before anything is removed.
func (l layer) prune(m machine, before base, upgraded bool) error {
	u, err := l.openUppers()
	if err != nil {
		return err
	}
	defer u.close()
	// With other packages, any file of /usr may belong with others that have changed.
	always := uncoverer{m, before.Since, upgraded}

	todo := parsePending(u.rest.text(pendingFile[1:]))
	todo.Libraries = todo.Libraries || always.affects(u.rest, "/etc/ld.so.cache")
	todo.Certificates = todo.Certificates || always.affects(u.rest, "/etc/ssl/certs/ca-certificates.crt")
	var remove []string
	if upgraded {
		own := u.changes(before)
		todo.add(own)
		todo.Architectures = union(todo.Architectures, strings.Fields(u.lists.text("arch")))
		var edited []string
		if remove, edited, err = u.sortOut(own.status); err != nil {
			return err
		}
		if len(edited) > 0 {
			folder := strconv.FormatInt(before.Since, 10) // each rebuild has its own, also if it starts again
			if err := u.keepCopies(edited, folder); err != nil {
				return err
			}
			todo.Edited = union(todo.Edited, []string{folder})
		}
	}
	if !todo.isEmpty() {
		if err := u.rest.writePending(todo); err != nil {
			return err
		}
	}
	if upgraded {
		if err := errors.Join(u.removePackages(remove), u.uncoverLocalPackages(m)); err != nil {
			return err
		}
	}
	err = always.folder(u.usr.Dir, "/usr", 0)
	for _, path := range []string{"/etc/ld.so.cache", "/etc/alternatives", system.ListsDir + "/alternatives", "/etc/ssl/certs", "/etc/ca-certificates.conf"} {
		in, inside := u.locate(path)
		err = errors.Join(err, in.In(inside, func(parent *tree.Dir, _ string) error { return always.entry(parent, path, 0) }))
	}
	return err
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// uncoverLocalPackages removes the whiteouts over what the machine's packages have in /usr/local.
// All else there is the project's choice, even if it hides a file of the machine's.
func (u uppers) uncoverLocalPackages(m machine) (err error) {
	for _, list := range m.glob(system.ListsDir + "/info/*.list") {
		for path := range strings.SplitSeq(m.text(list), "\n") {
			if inside, ok := strings.CutPrefix(path, "/usr/local/"); ok {
				if info, _ := u.local.Find(inside); info.Kind == tree.Special {
					err = errors.Join(err, u.local.remove(inside))
				}
			}
		}
	}
	return err
}

// removePackages removes the given files of theirs, and then dpkg's record of them.
func (u uppers) removePackages(paths []string) error {
	// Backwards, a folder comes after what it holds.
	slices.Sort(paths)
	for _, path := range slices.Backward(paths) {
		in, inside := u.locate(path)
		err := in.In(inside, func(parent *tree.Dir, name string) error {
			if parent == nil {
				return nil
			}
			err := unix.Unlinkat(parent.FD(), name, 0)
			if errors.Is(err, unix.EISDIR) && safepath.Within(path, "/usr") { // elsewhere even an empty one has an owner to keep
				err = unix.Unlinkat(parent.FD(), name, unix.AT_REMOVEDIR)
			}
			return err
		})
		if err != nil && !slices.Contains([]error{unix.ENOENT, unix.EISDIR, unix.ENOTEMPTY, unix.ENAMETOOLONG, unix.EINVAL}, err) {
			return err
		}
	}
	// The lists go first: without the status, nothing would say which of their files are edited conffiles.
	// The marks go last: without them, the status would make every package one that was asked for.
	names, err := u.lists.Names()
	for _, name := range slices.Concat([]string{"info", "status"}, names) {
		if err == nil && name != "alternatives" {
			err = u.lists.remove(name)
		}
	}
	if err != nil {
		return err
	}
	return u.rest.remove(extendedStates[1:])
}
