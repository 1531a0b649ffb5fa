package sudo

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"agentuser/internal/sys/hint"
)

// options is a command line of sudo's.
type options struct {
	user, group string // a name or "#id", or ""
	dir         string

	login, shell            bool
	keepEnv, setHome        bool
	keepGroups, background  bool
	validate, forget, reset bool
	list, help, version     bool

	keep    []string // the names given to --preserve-env
	set     []string // NAME=value
	command []string
}

const usage = `usage: sudo -h | -K | -k | -V | -v
usage: sudo -l [-g group] [-u user] [command [arg ...]]
usage: sudo [-AbEHknPS] [-D directory] [-g group] [-p prompt] [-u user] [VAR=value] [-i | -s] [command [arg ...]]`

// wholeEnvironment is the value of a --preserve-env without a list. No argument can hold it.
const wholeEnvironment = "\x00"

// unsupported lists the real sudo's other options.
func unsupported() map[string]string {
	return map[string]string{
		"close-from": "C", "edit": "e", "host": "", "chroot": "R", "role": "r", "type": "t", "command-timeout": "T", "other-user": "U",
	}
}

func (o *options) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("sudo", pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.SetInterspersed(false)
	f.StringVarP(&o.user, "user", "u", "", "run the command as this `user`, a name or #uid")
	f.StringVarP(&o.group, "group", "g", "", "run the command with this `group`, a name or #gid")
	f.StringVarP(&o.dir, "chdir", "D", "", "run the command in this `directory`")
	f.BoolVarP(&o.login, "login", "i", false, "run the user's login shell, with the command if there is one")
	f.BoolVarP(&o.shell, "shell", "s", false, "run $SHELL, with the command if there is one")
	f.BoolVarP(&o.setHome, "set-home", "H", false, "set HOME to the user's, even with -E")
	f.BoolVarP(&o.keepGroups, "preserve-groups", "P", false, "keep your own groups")
	f.BoolVarP(&o.background, "background", "b", false, "run the command in the background")
	f.BoolVarP(&o.validate, "validate", "v", false, "check that you may use sudo")
	f.BoolVarP(&o.list, "list", "l", false, "list what you may run, or print the command's path")
	f.BoolVarP(&o.help, "help", "h", false, "print this help")
	f.BoolVarP(&o.version, "version", "V", false, "print the version")
	f.FuncP("preserve-env", "E", "keep your environment, or the variables in a list after \"=\"", o.preserve)
	f.Lookup("preserve-env").NoOptDefVal = wholeEnvironment

	const idle = "has no effect, as there is no password"
	f.BoolVarP(&o.forget, "remove-timestamp", "K", false, idle)
	f.BoolVarP(&o.reset, "reset-timestamp", "k", false, idle)
	f.BoolP("askpass", "A", false, idle)
	f.BoolP("bell", "B", false, idle)
	f.BoolP("no-update", "N", false, idle)
	f.BoolP("non-interactive", "n", false, idle)
	f.BoolP("stdin", "S", false, idle)
	f.StringP("prompt", "p", "", idle)

	for name, letter := range unsupported() {
		f.BoolP(name, letter, false, "")
		f.Lookup(name).Hidden = true
	}
	// A long option may be cut short, as long as no other starts alike.
	var names []string
	f.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(complete(name, names))
	})
	return f
}

func complete(start string, names []string) string {
	var found []string
	for _, name := range names {
		if strings.HasPrefix(name, start) {
			found = append(found, name)
		}
	}
	if len(found) != 1 {
		return start
	}
	return found[0]
}

func (o *options) preserve(list string) error {
	switch {
	case list == wholeEnvironment:
		o.keepEnv = true
	case strings.Contains(list, "="):
		return fmt.Errorf("invalid environment variable name: %s", list)
	default:
		o.keep = append(o.keep, strings.Split(list, ",")...)
	}
	return nil
}

// parse reads the arguments after the program's name. Options and variables may be mixed, up to the command or "--".
func parse(args []string) (*options, error) {
	o := &options{}
	f := o.flags()
	set := func(flag *pflag.Flag, value string) error {
		if flag.Hidden {
			return fmt.Errorf("the option %s is not supported in a sandbox", strings.TrimPrefix("-"+flag.Shorthand+", --"+flag.Name, "-, "))
		} else if flag.NoOptDefVal == "" && value == "" && flag.Name != "prompt" {
			return fmt.Errorf("the option -%s needs a value", flag.Shorthand)
		}
		return flag.Value.Set(value)
	}
	for {
		if err := f.ParseAll(args, set); err != nil {
			return nil, misuse(err)
		}
		if len(args) > 0 { // pflag leaves its last result alone if there is nothing to parse
			args = f.Args()
		}
		if len(args) == 0 || f.ArgsLenAtDash() >= 0 || !isAssignment(args[0]) {
			break
		}
		o.set, args = append(o.set, args[0]), args[1:]
	}
	o.command = args
	if err := o.check(); err != nil {
		return nil, misuse(err)
	}
	return o, nil
}

func isAssignment(arg string) bool { return strings.Index(arg, "=") > 0 && arg[0] != '/' }

func misuse(err error) error { return hint.Errorf("%w", err).Next(usage) }

// check refuses options that do not go together.
func (o *options) check() error {
	modes := 0
	for _, chosen := range []bool{o.help, o.version, o.forget, o.validate, o.list, o.login || o.shell} {
		if chosen {
			modes++
		}
	}
	switch {
	case o.login && o.shell:
		return errors.New("you may not specify both the -i and -s options")
	case o.login && o.keepEnv:
		return errors.New("you may not specify both the -i and -E options")
	case modes > 1:
		return errors.New("only one of the -h, -i, -K, -l, -s, -v or -V options may be specified")
	case len(o.command) > 0 && (o.help || o.version || o.forget || o.validate):
		return errors.New("the -h, -K, -v and -V options take no command")
	case len(o.command) == 0 && modes == 0 && !o.reset:
		return errors.New("no command was given")
	}
	return nil
}

// runs reports whether there is anything to execute.
func (o *options) runs() bool { return !o.list && (len(o.command) > 0 || o.login || o.shell) }

func help() string {
	var text strings.Builder
	text.WriteString("sudo - execute a command as another user of this sandbox\n\n" + usage + "\n\nOptions:\n")
	new(options).flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			_, meaning := pflag.UnquoteUsage(flag)
			fmt.Fprintf(&text, "  -%s, --%-18s%s\n", flag.Shorthand, flag.Name, meaning)
		}
	})
	return text.String()
}
