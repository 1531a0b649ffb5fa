// Package identity says what each of the service's unprivileged children may do.
//
// A process of one of the three service accounts has no_new_privs and a process
// namespace of its own. Only the filter has a network. The gateway and the filters
// have no capability. A keeper checks the form of each of its filter's reports, and
// replaces a filter that sends a bad one or stops answering. Root trusts what those reports
// say, so a filter that is taken over can lie in its project's log.
//
// All other work of these accounts is done by helpers. The sections below give each
// helper's rights, what root checks of its answers, and what root takes on trust.
// A helper has no capability unless one is named.
//
// # The guard
//
// It finds the hidden and protected files that a sandbox reaches, watches them, and
// keeps the agent's copies. `accept` compares those with the same rights. It has the
// owner's access to files, or CAP_DAC_READ_SEARCH for a project of root's. It gets
// the copies on a mount where it stands for the agent.
//
// Root opens each path itself, inside the sandbox, and bounds the number of mounts.
// It mounts only what takes access away, the agent's own copies, and the project's
// entries that show through those. It renames a commondir only in a folder of the
// owner's or the agent's. It tells the guard any project's record and its hide and
// protect lists, and no more of a policy.
//
// Root trusts that the guard leaves out no path and no change, and that `accept`
// writes what it showed. It also trusts what goes back to the owner's files unasked,
// and the variables that the command gets. A session ends if its guard dies.
//
// # The disk watchdog
//
// It measures all projects. With CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE and
// CAP_CHECKPOINT_RESTORE it reads any folder, and finds deleted files that are still
// open. Root trusts its measurements, as a report can only end a session.
//
// # The helpers of drafts and checkpoints
//
// The files helper lists, tidies and removes a draft, and empties a /tmp. It has
// CAP_DAC_OVERRIDE and CAP_FOWNER, with that one folder as its root. For some tasks it
// also gets the project, read-only. Root tells it only how overlayfs has marked a
// folder that it has open. A mark that root sets for it can show only what the
// project has at that same path. Root trusts a draft's size and its list of changes.
//
// Two helpers copy git's state for a draft, and keep its logins the same as the
// home's. They have the agent's access to files, and get those folders by
// descriptor. Root sets marks for them in the same way, and trusts what they copy.
//
// The checkpoint helper saves and compares a project, and finds a draft's bases. It
// has the guard's rights, and the project's store by descriptor. Root chooses the
// store, and says whether the caller is the owner. Root trusts all that the helper
// saves, and that it shows a member no hidden file.
//
// # The network helper
//
// It gives a new network namespace its routes and rules, with CAP_NET_ADMIN and
// CAP_NET_BIND_SERVICE, and then ends. Root starts it in that namespace, gives it no
// input, and trusts that it hands back that same namespace.
//
// # The helpers of the log
//
// The monitor and each keeper have a log writer. Root opens, lists and removes files
// for it, and only those of a project that it has been given an entry for. So a
// keeper's writer can rewrite its own project's log and recordings, and the monitor's
// can rewrite any project's log. Root checks the form of a head before it sends that
// to the system log. It trusts all that is written, and a session's tally.
//
// The log reader and the reporter get their files from root, read-only, and only
// those of the caller's projects. The reader also gets the machine's log. Root trusts
// that it shows only the caller's own lines of that, and trusts the result of
// --verify and all that the reporter says.
//
// The console relays and records one terminal. It gets the terminal and the open
// recording, for which the log writer grants room in steps. Root checks nothing. It
// trusts the recording's content, and that the console stays within that room. A
// session ends if its console dies.
//
// # The settings editor
//
// It parses and edits a policy, the configuration and a project's secrets, and so it
// gets the secrets' values. Root chooses the file to save, and opens granted paths
// with the owner's credentials. Root trusts the text to save and what sessions are to
// get. It is therefore the editor that applies the admin's ceiling.
//
// # Children of other accounts
//
// The owner's account collects their tools and settings, and writes for `draft
// apply`, `accept` and `undo`. The collector runs the owner's login shell, and their
// git outside any repository. If the owner is root, it reads nothing in the project.
//
// The agent's account runs a sandbox's init, the file server, the writer of the
// owner's instructions and the reader of a draft. Root of the project's own ids
// prepares a layer, and runs a container engine with its relay.
package identity
