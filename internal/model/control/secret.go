package control

import "agentuser/internal/model/secret"

// Requests about secrets. None of them returns a value.
const (
	SetSecret    Op[NewSecret, SecretChange] = "set-secret"
	RemoveSecret Op[SecretName, None]        = "remove-secret"
	// ListSecrets takes a project's name.
	ListSecrets Op[string, []secret.Info] = "list-secrets"
)

// NewSecret adds or replaces a secret.
type NewSecret struct {
	Project string        `json:"project"`
	Secret  secret.Secret `json:"secret"`
}

// SecretName names one of a project's secrets.
type SecretName struct {
	Project string `json:"project"`
	Name    string `json:"name"`
}

// SecretChange is the outcome of SetSecret.
type SecretChange struct {
	secret.Info
	// Warnings say what keeps the secret from working just yet.
	Warnings []string `json:"warnings,omitempty"`
}
