"""Run with sudo. The argument chooses a part."""
import signal, sys
from os import *
from calls import *

agent = int(environ["SUDO_UID"]), int(environ["SUDO_GID"])


def chowns():
    """Another process passes a file between root and the agent while it is given the bits."""
    file = open("/opt/raced", O_CREAT, 0o755)
    child = fork()
    while not child:
        chown(file, *agent), chown(file, 0, agent[1]), chown(file, 0, 0)
    seen, rounds = set(), 0
    while rounds < 3000 or len(seen) < 2:
        rounds += 1
        seen.add(outcome(chmod, file, 0o6755))
        kill(child, signal.SIGSTOP), waitpid(child, WUNTRACED)
        now = fstat(file)
        assert not (now.st_uid == agent[0] and now.st_mode & 0o4000 or now.st_gid == agent[1] and now.st_mode & 0o2000), now
        kill(child, signal.SIGCONT)
    kill(child, 9)
    print(sorted(map(str, seen)))


def descriptors():
    """Signals the process with the given number through a pidfd, and through its folder."""
    pid = int(sys.argv[2])
    print([outcome(signal.pidfd_send_signal, fd, 0) for fd in (pidfd_open(pid), open(f"/proc/{pid}", O_RDONLY))])


def threads():
    print({outcome(kill, int(thread), 0) for thread in listdir("/proc/1/task")})


globals()[sys.argv[1]]()
