//go:build agents && packages

package tests

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"agentuser/tests/workstation"
)

// readmeWork is what the mock model has Claude Code do when it gets the README's prompt.
const readmeWork = `rm notes.txt; echo 'print("tidy")' >app.py; curl -s https://paste.example.com`

// A new user installs agentuser, and types the README's commands in a terminal. Each must show the lines that follow it.
func TestRealAgentsRunAsTheREADMEShows(t *testing.T) {
	page, err := os.ReadFile(workstation.Checkout() + "/README.md")
	must(t, err)
	for name, install := range map[string]func(*testing.T){
		"from a clone": func(t *testing.T) { alice.run(t, "make", "-C", builtClone(t), "install").ok() },
		"from the package": func(t *testing.T) {
			alice.run(t, "sudo", "dpkg", "-i", copyOfPackage(t, runtime.GOARCH)).ok()
			hideCheckout(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			if !withoutAgentuser(t) {
				return
			}
			installAgents(t, alice)
			install(t)
			followREADME(t, string(page))
		})
	}
}

func followREADME(t *testing.T, page string) {
	namedHost(t, "api.anthropic.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("Tidy up"), []byte(modelTask(readmeWork)))))
		anthropicModel(w, r)
	}))
	alice.write(t, "myproj/notes.txt", "keep me\n")
	alice.write(t, "myproj/app.py", "print('hello')\n")

	block := regexp.MustCompile("(?s)```console(\n.*?)\n```").FindStringSubmatch(page)[1]
	for _, step := range strings.Split(block, "\n$ ")[1:] {
		lines := strings.Split(step, "\n")
		s := alice.command(t, "bash", "-c", lines[0]+"; echo status=$?; sleep 600").in(alice.home()).tmux()
		switch {
		case strings.Contains(lines[0], " secret set "):
			s.expect("ANTHROPIC_API_KEY")
			s.control("send-keys", "made-up", "Enter")
		case strings.Contains(lines[0], " undo "):
			alice.sh(t, "cat myproj/*").prints(`print("tidy")`)
			s.expect("[y/N]")
			s.control("send-keys", "y", "Enter")
		}
		s.expect("status=0")
		t.Logf("$ %s\n%s", lines[0], strings.TrimSpace(s.text()))
		for _, line := range lines[1:] {
			s.expect(line)
		}
	}
	alice.sh(t, "cat myproj/*").prints("print('hello')\nkeep me")
}
