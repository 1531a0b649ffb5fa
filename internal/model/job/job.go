// Package job names the work that root has its children do, with what each is
// told and what it answers. It is all that root knows of them. A field of the
// type json.RawMessage passes through root unread.
package job
