package exposure

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAJudgeShowsAnInstallationButNoCredentials(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"sdk/bin/cc", "sdk/lib/libc.a", "data/.env"} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	judge := NewJudge(home, []string{home + "/proj"})
	root, _ := judge.Installation(home+"/sdk/bin/cc", nil)
	got := []string{root, judge.Refusal(home + "/sdk"), judge.Refusal(home + "/data")}
	if want := []string{home + "/sdk", "", "holds credentials"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestCredentialsAreKnownByName(t *testing.T) {
	for path := range strings.FieldsSeq(`.ssh .ssh/config .config .config/gh/hosts.yml .local .local/share .cargo .claude .claude/projects/x
		.claude.json .codex/auth.json .claude/skills/a/.env .npmrc x/id_ed25519 x/server.KEY x/prod.env .env.local x/credentials.json .zsh_history x/tls.pem`) {
		if !IsCredential("/home/ann/"+path) || !IsCredential(path) {
			t.Errorf("%s passes", path)
		}
	}
	for path := range strings.FieldsSeq(`.cargo/bin .config/nvim .local/bin .local/share/claude .claude/skills/a .claude/local .nvm
		x/id_rsa.pub .env.example x/cacert.pem x/token.go x/secrets.md .sshfs .gitconfig code/auth code/price_history`) {
		if IsCredential("/home/ann/" + path) {
			t.Errorf("%s is taken for a credential", path)
		}
	}
}
