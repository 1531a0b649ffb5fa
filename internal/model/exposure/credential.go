package exposure

import (
	"path"
	"slices"
	"strings"

	"agentuser/internal/model/preset"
	"agentuser/internal/sys/pathinfo"
)

// Places below a home where tools keep keys, logins or history.
const credentialPlaces = `
	.ssh .gnupg .pki .password-store .netrc .git-credentials .pgpass .my.cnf .Xauthority
	.aws .azure .kube .docker .oci .vault-token .terraform.d .terraformrc .s3cfg .boto .pulumi/credentials.json .fly/config.yml
	.npmrc .yarnrc .yarnrc.yml .bunfig.toml .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials
	.m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties .composer/auth.json .bundle/config
	.claude .claude.json .codex .gemini .mozilla .thunderbird
	.config/gh .config/hub .config/glab-cli .config/gcloud .config/github-copilot .config/git/credentials
	.config/rclone .config/op .config/sops .config/age .config/doctl .config/containers/auth.json .config/mise
	.config/pip .config/google-chrome .config/chromium .config/BraveSoftware .config/Code .config/anthropic
	.local/share/keyrings .local/share/kwalletd .local/share/uv/credentials .local/share/opencode .local/share/atuin
	.cache/huggingface/token .cache/huggingface/stored_tokens`

// IsCredential reports whether a clean path, by its name alone, is a key, lies in
// a place for credentials or history, or is a folder such as ~/.config that has
// such a place in it. It knows the common tools, and cannot know them all.
func IsCredential(file string) bool {
	file = "/" + strings.TrimPrefix(file, "/")
	if isKeyName(path.Base(file)) || pathinfo.WithinAny(file, "/etc/ssh", "/etc/ssl/private", "/etc/shadow", "/etc/gshadow", "/run/secrets") {
		return true
	}
	file = withoutHarmlessPart(file)
	for place := range strings.FieldsSeq(credentialPlaces) {
		if strings.Contains(file+"/", "/"+place+"/") {
			return true
		}
		for parent := path.Dir(place); parent != "."; parent = path.Dir(parent) {
			if strings.HasSuffix(file, "/"+parent) {
				return true
			}
		}
	}
	return false
}

// withoutHarmlessPart cuts out an agent's program or instructions, which lie beside its login.
func withoutHarmlessPart(file string) string {
	harmless := []string{".claude/local", ".codex/packages"}
	for _, agent := range preset.Agents() {
		harmless = append(harmless, agent.Seed...)
	}
	for _, part := range harmless {
		if before, after, ok := strings.Cut(file+"/", "/"+part+"/"); ok {
			return path.Join(before, "_", after)
		}
	}
	return file
}

func isKeyName(name string) bool {
	name = strings.ToLower(name)
	extension := path.Ext(name)
	stem := strings.TrimPrefix(strings.TrimSuffix(name, extension), ".")
	oneOf := func(text, words string) bool { return slices.Contains(strings.Fields(words), text) }
	switch {
	case oneOf(extension, ".pub .example .sample .template .dist"):
		return false
	case extension == ".pem":
		return !strings.Contains(stem, "cert") && !strings.Contains(stem, "chain") && !strings.HasPrefix(stem, "ca") || strings.Contains(stem, "key")
	}
	return oneOf(extension, ".env .key .p12 .pfx .jks .keystore .kdbx .ppk .tfstate .credentials .secrets .token") ||
		oneOf(stem, "credentials secrets secret token auth oauth_creds") && oneOf(extension, ".json .yaml .yml .toml .txt") ||
		oneOf(name, "credentials secrets") ||
		oneOf(stem, "id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk") ||
		strings.HasPrefix(name, ".env.") || strings.HasPrefix(name, ".") && strings.HasSuffix(name, "_history")
}
