// Package api is the client's side of the requests that the monitor passes on
// unread, to a keeper or to a command's child. Package control carries them.
//
//	projects, err := api.List.Call(ctx, control.Dial(), control.None{})
package api
