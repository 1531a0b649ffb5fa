package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// Limits on one state.
const (
	MaxEntries       = 5_000_000
	MaxFolderEntries = 1_000_000
	// MaxNamed is how many omissions, and how many repositories, a State names.
	MaxNamed = 100
)

// The refusals of a scan.
var (
	ErrTooLarge = errors.New("the files are too large together")
	ErrTooMany  = fmt.Errorf("there are more than %d files, or more than %d in one folder", MaxEntries, MaxFolderEntries)
)

// Purpose says how far a scan goes.
type Purpose int

// The purposes.
const (
	Measure Purpose = iota // reads no file, and makes no listing
	Look                   // makes a state that lasts as long as the process, without its files' objects
	Save
)

// Scan says how to take a state.
type Scan struct {
	Purpose Purpose
	// Previous is an earlier state, and PreviousBegan when its scan began. A file that
	// has stayed as it was then is not read.
	Previous      Digest
	PreviousBegan int64
	// Against is a state that this one will be compared with. What that holds is
	// not omitted here, and a Save reads each file that differs from it.
	Against Digest
	// Doomed are files about to be replaced. They are read and kept, whatever their size.
	Doomed change.Set
	// Only, unless it is empty, has the files elsewhere omitted if they would have to be read.
	Only []change.Path
	// Git says that the folder is a git directory, of which nothing is omitted.
	Git bool
	// Deep lists what is in rebuildable folders, still without its content.
	Deep bool

	MaxFile, MaxBytes int64
	Agent             AgentTimes
}

// State is what a scan found.
type State struct {
	Top Digest
	// Bytes is about what its files take, and Unseen the part that Previous may lack.
	Files, Bytes, Unseen int64
	Omitted              []Omitted
	Omissions            int
	// Repositories are the paths of the folders named .git.
	Repositories []change.Path
}

// Omitted is an entry whose content a state lacks.
type Omitted struct {
	Path change.Path
	Why  Omission
}

type scanner struct {
	Scan
	objects                       *Objects
	buffers                       sync.Pool
	entries, files, bytes, unseen atomic.Int64

	mu    sync.Mutex
	state State
}

// folder is one that is being read.
type folder struct {
	Entry
	dir               *tree.Dir
	path              change.Path
	was               Digest
	previous, against Listing
	git, rebuildable  bool

	mu      sync.Mutex
	entries Listing
	open    map[string]*folder
	closed  bool // its entries cannot be looked at
}

// Scan takes the state of a folder that may be changing.
func (o *Objects) Scan(ctx context.Context, top *tree.Dir, scan Scan) (State, error) {
	s := &scanner{Scan: scan, objects: o}
	s.buffers.New = func() any { return new([smallFile]byte) }
	root := &folder{git: scan.Git}
	if err := s.recall(root, scan.Previous, scan.Against); err != nil {
		return State{}, err
	}
	err := tree.Walker[*folder]{
		MaxDepth: unix.PathMax, Workers: min(runtime.GOMAXPROCS(0), 8), Visit: s.visit, Enter: s.enter, Leave: s.leave,
	}.Run(ctx, top, root)
	if err == nil && root.closed {
		err = unix.EACCES
	}
	if err == nil {
		s.state.Top, err = s.list(root)
	}
	s.state.Files, s.state.Bytes, s.state.Unseen = s.files.Load(), s.bytes.Load(), s.unseen.Load()
	slices.SortFunc(s.state.Omitted, func(a, b Omitted) int { return cmp.Compare(a.Path, b.Path) })
	return s.state, err
}

func (s *scanner) recall(f *folder, previous, against Digest) (err error) {
	if f.previous, err = s.objects.Listing(previous); err != nil {
		return err
	}
	if f.was, f.against = previous, f.previous; against != previous {
		f.against, err = s.objects.Listing(against)
	}
	return err
}

// EntryOf describes an entry without its content.
func EntryOf(name string, info tree.Info) Entry {
	e := Entry{Name: name, Kind: info.Kind, Mode: info.Mode, UID: info.UID, Links: info.Links, Inode: info.Inode, Modified: info.Modified, Changed: info.Changed}
	if info.Kind == tree.File {
		e.Size = info.Size
	}
	return e
}

func (s *scanner) visit(at tree.Entry[*folder]) (descend bool, err error) {
	in := at.State
	info, err := at.Parent.Stat(at.Name)
	e := EntryOf(at.Name, info)
	switch {
	case errors.Is(err, unix.EACCES) && at.Listed == tree.Folder:
		e.Kind, e.Omitted, err = tree.Folder, Unreadable, nil // it may be another user's FUSE mount
		if _, err := at.Parent.Stat("."); err != nil {
			in.close()
		}
	case errors.Is(err, unix.EACCES):
		in.close()
		return false, nil
	case err != nil || info.Kind == tree.Absent:
		return false, err
	case info.Kind == tree.Mount:
		e.Omitted = Mounted
	case info.Kind == tree.Special:
		e.Omitted = Special
	case len(in.path)+len(at.Name)+1 >= unix.PathMax:
		e.Omitted = TooDeep
	case info.Kind == tree.Folder:
		return true, nil
	case info.Kind == tree.Link:
		e.Target, err = at.Parent.Target(at.Name)
	default:
		err = s.file(at.Parent, in, &e, info)
	}
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%q: %w", in.path.Join(at.Name), err)
	}
	return false, s.add(in, e)
}

func (f *folder) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
}

func (s *scanner) add(in *folder, e Entry) error {
	if e.Omitted != "" && !in.rebuildable {
		s.mu.Lock()
		if s.state.Omissions++; s.state.Omissions <= MaxNamed {
			s.state.Omitted = append(s.state.Omitted, Omitted{in.path.Join(e.Name), e.Omitted})
		}
		s.mu.Unlock()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.entries == nil {
		in.entries = make(Listing, 0, len(in.previous))
	}
	if in.entries = append(in.entries, e); len(in.entries) > MaxFolderEntries || s.entries.Add(1) > MaxEntries {
		return fmt.Errorf("%w, such as %q", ErrTooMany, cmp.Or(in.path, "."))
	}
	return nil
}

func (s *scanner) enter(at tree.Entry[*folder], dir *tree.Dir) (*folder, error) {
	in := at.State
	info, err := dir.Stat("")
	if err != nil {
		return nil, err
	}
	f := &folder{Entry: EntryOf(at.Name, info), dir: dir, path: in.path.Join(at.Name), git: in.git || at.Name == ".git"}
	if f.rebuildable = in.rebuildable || !f.git && s.isRebuildable(in, at.Name, dir, info); f.rebuildable {
		if f.Omitted = Rebuildable; !s.Deep {
			return nil, cmp.Or(s.add(in, f.Entry), fs.SkipDir)
		}
	} else if f.git && !in.git {
		s.mu.Lock()
		if len(s.state.Repositories) < MaxNamed {
			s.state.Repositories = append(s.state.Repositories, f.path)
		}
		s.mu.Unlock()
	}
	in.mu.Lock()
	if in.open == nil {
		in.open = map[string]*folder{}
	}
	in.open[at.Name] = f
	in.mu.Unlock()
	return f, s.recall(f, in.previous.Find(at.Name).Listing(), in.against.Find(at.Name).Listing())
}

func (s *scanner) leave(at tree.Entry[*folder], reason error) (err error) {
	in := at.State
	in.mu.Lock()
	f := in.open[at.Name]
	delete(in.open, at.Name)
	in.mu.Unlock()
	switch {
	case errors.Is(reason, tree.ErrGone):
		return nil
	case errors.Is(reason, tree.ErrMount):
		return s.add(in, Entry{Name: at.Name, Kind: tree.Mount, Omitted: Mounted})
	case errors.Is(reason, unix.EACCES) && f != nil, reason == nil && f.closed:
		f.Omitted = Unreadable
	case reason != nil:
		return fmt.Errorf("%q: %w", in.path.Join(at.Name), reason)
	default:
		after, statErr := f.dir.Stat("") // these times cover all that was seen inside
		f.Modified, f.Changed = after.Modified, after.Changed
		if f.Object, err = s.list(f); err != nil || statErr != nil {
			return errors.Join(err, statErr)
		}
	}
	return s.add(in, f.Entry)
}

// list returns the object of a folder that has been read.
func (s *scanner) list(f *folder) (Digest, error) {
	slices.SortFunc(f.entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	f.entries = slices.CompactFunc(f.entries, func(a, b Entry) bool { return a.Name == b.Name }) // a listing can repeat what is renamed meanwhile
	switch {
	case s.Purpose == Measure, f.was != Digest{} && slices.Equal(f.entries, f.previous):
		return f.was, nil
	case s.Purpose == Look:
		return s.objects.remember(f.entries.encode()), nil
	}
	return s.objects.addBytes(f.entries.encode())
}
