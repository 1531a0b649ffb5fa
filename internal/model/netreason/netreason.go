// Package netreason names the reasons for which a connection is allowed or refused.
package netreason

// Reason says why a connection was allowed or refused. The values appear in the log.
type Reason string

// Reasons to allow.
const (
	Granted    Reason = "granted"
	SecretHost Reason = "secret-host"
	PublicMode Reason = "public-mode"
	Approved   Reason = "approved"
)

// Reasons to refuse that follow from the rules.
const (
	DeniedByAdmin Reason = "denied-by-admin"
	NetworkOff    Reason = "network-off"
	Blocked       Reason = "blocked"
	NotAllowed    Reason = "not-allowed"
	NotPublic     Reason = "not-public"
	OwnAddress    Reason = "own-address"
	NoServerName  Reason = "no-server-name"
	// NeedsAnswer is never final: the filter turns it into Approved or one of the next three.
	NeedsAnswer Reason = "needs-answer"
)

// Reasons to refuse that only the filter can know.
const (
	Declined      Reason = "declined"
	Unwatched     Reason = "unwatched"
	Unanswered    Reason = "unanswered"
	Revoked       Reason = "revoked"
	Malformed     Reason = "malformed"
	UnsafeRequest Reason = "unsafe-request"
	StaleAddress  Reason = "stale-address"
	OverLimit     Reason = "over-limit"
	Unreachable   Reason = "unreachable"
)

// Allows reports whether the reason is one to let a connection through.
func (r Reason) Allows() bool {
	return r == Granted || r == SecretHost || r == PublicMode || r == Approved
}

// Explain returns the reason as a phrase for people, or "" for an unknown one.
func (r Reason) Explain() string {
	switch r {
	case Granted:
		return "on the allowlist"
	case SecretHost:
		return "the host of a secret"
	case PublicMode:
		return "a public host"
	case Approved:
		return "approved by the owner"
	case DeniedByAdmin:
		return "denied by the administrator"
	case NetworkOff:
		return "the project's network mode is none"
	case Blocked:
		return "on the project's deny list"
	case NotAllowed:
		return "not on the allowlist"
	case NotPublic:
		return "its address is not public"
	case OwnAddress:
		return "its address is this machine's own"
	case NoServerName:
		return "TLS without a server name"
	case NeedsAnswer:
		return "waiting for the owner"
	case Declined:
		return "declined by the owner"
	case Unwatched:
		return "not on the allowlist, and nobody is watching"
	case Unanswered:
		return "the owner did not answer"
	case Revoked:
		return "cut, as it is no longer allowed"
	case Malformed:
		return "malformed or oversized TLS or HTTP"
	case UnsafeRequest:
		return "a request that could take a secret elsewhere"
	case StaleAddress:
		return "a stand-in address that stands for no name"
	case OverLimit:
		return "the project is over a limit of the filter"
	case Unreachable:
		return "it cannot be reached"
	}
	return ""
}
