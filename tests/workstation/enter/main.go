// Enter runs a command, or a shell, as root on a throwaway workstation where
// the checkout's agentuser is installed.
//
//	go run ./tests/workstation/enter [-bare] [-usr] [-- COMMAND...]
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/term"

	"agentuser/internal/sys/safetext"
	"agentuser/tests/workstation"
)

func main() {
	bare := flag.Bool("bare", false, "do not build and install agentuser")
	usr := flag.Bool("usr", false, "make all of /usr writable, for installing packages")
	workstation.RunStage()
	flag.Parse()
	os.Exit(workstation.Run(workstation.Options{Product: !*bare, WritableUsr: *usr}, func() int {
		fmt.Fprintln(os.Stderr, "enter:", become(flag.Args()))
		return 127
	}))
}

func become(argv []string) error {
	if len(argv) == 0 {
		argv = []string{"bash"}
	}
	// The caller's terminal has no name in the workstation's /dev/pts, which
	// upsets sudo and tmux. script gives the command one that has.
	if term.IsTerminal(0) && term.IsTerminal(1) {
		line := "exec " + safetext.Shell(argv...)
		argv = []string{"script", "--quiet", "--return", "--command", line, "/dev/null"}
	}
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, argv, os.Environ())
}
