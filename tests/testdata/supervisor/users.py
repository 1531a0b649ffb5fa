"""Run as root. Prints what openat2 and chmod do for several users. The kernel's answers are the right ones."""
import itertools, signal, sys, tempfile, shutil
from os import *
from calls import *

DAEMON, BIN, MAIL = 1, 2, 8
umask(0o022)
top = tempfile.mkdtemp(dir="/var/tmp")
chmod(top, 0o755)
chdir(top)


def make(name, uid, gid, mode):
    mkdir(name) if name.endswith("/") else close(open(name, O_CREAT))
    chown(name, uid, gid)
    chmod(name, mode)


def as_user(uid, groups, work, dumpable=True):
    """Runs work in a child, and returns the child without waiting if work is None."""
    ready, say = pipe()
    child = fork()
    if not child:
        if uid == "powerless":
            libc.capset(struct.pack("II", 0x20080522, 0), bytes(24))
        else:
            setgroups(groups), setgid(uid), setuid(uid)
        libc.prctl(4, dumpable)  # PR_SET_DUMPABLE
        close(say)
        (work or signal.pause)()
        sys.stdout.flush()
        _exit(0)
    close(say), read(ready, 1), close(ready)
    assert not work or waitpid(child, 0)[1] == 0
    return child


def opens():
    for name, flags in itertools.product(["root", "daemon", "mail", "closed/file", "sticky/link", "sticky/file"], [O_RDONLY, O_WRONLY, O_PATH, O_CREAT]):
        print(name, flags, outcome(lambda: close(openat2(name, flags, at=here))))
    for folder in ".", "closed", "sticky":
        fd = outcome(openat2, folder + "/new", O_CREAT, 0o666)
        print(folder, fd if isinstance(fd, str) else (fstat(fd)[4:6], oct(fstat(fd).st_mode), unlink(folder + "/new")))
    for whose, pid in peers.items():
        print(whose, [outcome(lambda: close(openat2(f"/proc/{pid}/{name}"))) for name in ("status", "maps", "environ", "cwd")])


def chmods():
    for name, mode in itertools.product(["root", "daemon", "mail", "foreign", "closed/file", "folder"], [0o4755, 0o2755, 0o6711]):
        print(name, oct(mode), outcome(chmod, name, mode), outcome(lambda: oct(lstat(name).st_mode)))
    print("by descriptor", outcome(lambda: chmod(open("daemon", O_RDONLY), 0o4700)))


make("closed/", BIN, BIN, 0o700), make("closed/file", DAEMON, DAEMON, 0o644)
make("sticky/", 0, 0, 0o1777), make("sticky/file", BIN, BIN, 0o666)
symlink("../mail", "sticky/link"), lchown("sticky/link", BIN, BIN)
make("folder/", DAEMON, MAIL, 0o755)
here = open(".", O_PATH)
peers = {"root's": as_user(0, [], None), "daemon's": as_user(DAEMON, [], None), "undumpable": as_user(DAEMON, [], None, False)}
for user in (0, []), ("powerless", []), (DAEMON, []), (DAEMON, [MAIL]), (BIN, []):
    for dumpable in True, False:
        make("root", 0, 0, 0o600), make("daemon", DAEMON, DAEMON, 0o600), make("mail", 0, MAIL, 0o640), make("foreign", DAEMON, MAIL, 0o600)
        chmod("folder", 0o755)
        print("as", user, dumpable, flush=True)
        as_user(*user, lambda: (opens(), chmods()), dumpable)
for pid in peers.values():
    kill(pid, 9)
shutil.rmtree(top)
print("done")
