package sshgate

import (
	"context"
	"errors"

	"golang.org/x/crypto/ssh"
)

// maxLoginTries lets an ssh-agent with many keys get to the right one.
const maxLoginTries = 16

var errRefused = errors.New("refused")

// login is the authentication of one connection. x/crypto calls its methods in
// turn, and ends the exchange at the first of withoutKey and keyProved that
// succeeds. So the account is always that of the last name and key.
type login struct {
	ctx   context.Context
	door  Door
	admit func(Account) // called once, before the client learns that it is in

	// unsaid is why the client needed a key. Every client begins without one,
	// so that is worth saying only once its keys have failed too.
	unsaid error
}

func (l *login) withoutKey(client ssh.ConnMetadata) (*ssh.Permissions, error) {
	return nil, l.try(client, nil)
}

func (l *login) keyOffered(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	if _, isCertificate := key.(*ssh.Certificate); isCertificate || !l.door.Knows(l.ctx, key) {
		return nil, errRefused
	}
	return nil, nil
}

func (l *login) keyProved(client ssh.ConnMetadata, key ssh.PublicKey, _ *ssh.Permissions, _ string) (*ssh.Permissions, error) {
	l.unsaid = nil
	return nil, l.try(client, key)
}

// lastResort asks nothing and admits nobody. Clients try it after their keys.
func (l *login) lastResort(ssh.ConnMetadata, ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
	if l.unsaid == nil {
		return nil, errRefused
	}
	err := explain(l.unsaid)
	l.unsaid = nil
	return nil, err
}

func (l *login) try(client ssh.ConnMetadata, key ssh.PublicKey) error {
	account, err := l.door.Login(l.ctx, client.User(), key)
	switch {
	case err == nil:
		l.admit(account)
		return nil
	case errors.Is(err, ErrKeyRequired):
		l.unsaid = err
		return errRefused
	default:
		return explain(err)
	}
}

// explain makes a refusal that the client shows to its user.
func explain(err error) error {
	return &ssh.BannerError{Err: errRefused, Message: err.Error() + "\n"}
}
