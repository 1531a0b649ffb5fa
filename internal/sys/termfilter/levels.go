package termfilter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// These functions return the lowest Level at which something is passed on. The
// names are those of xterm's "Control Sequences". No DCS, APC, PM or SOS string
// is passed on: they move files, read settings back, or reach past a multiplexer.

// controlLevel leaves out ENQ, which a terminal answers, and CAN, which starts ZMODEM.
func controlLevel(c byte) Level {
	switch c {
	case '\b', '\t', '\n', '\v', '\f', '\r':
		return Drawing
	case '\x0e', '\x0f': // choose a character set
		return Modes
	case '\a':
		return Live
	}
	return never
}

func escapeLevel(name string) Level {
	switch name {
	case "7", "8", "D", "E", "M", "(0", "(B": // save and restore the cursor, move it, draw lines
		return Drawing
	case "=", ">", "H", "c", ")0", ")B", "#3", "#4", "#5", "#6", "#8": // the keypad, tabs, reset, large lines
		return Modes
	}
	return never
}

// maxCount bounds the numbers in a sequence, as some terminals hang on a huge one.
const maxCount = 9999

// splitCSI returns a sequence's numbers, and as its name what is around them.
func splitCSI(sequence string) (name string, params []int) {
	rest := strings.TrimLeft(sequence, "<=>?")
	end := strings.TrimLeft(rest, "0123456789:;")
	for field := range strings.SplitSeq(strings.ReplaceAll(rest[:len(rest)-len(end)], ":", ";"), ";") {
		n, _ := strconv.Atoi(field) // 0 if it is empty, and the largest int if it is too long
		params = append(params, n)
	}
	return sequence[:len(sequence)-len(rest)] + end, params
}

func csiLevel(sequence string) Level {
	if len(sequence) > maxSequence {
		return never
	}
	name, params := splitCSI(sequence)
	first, highest := params[0], slices.Max(params)
	if highest > maxCount && name != "m" {
		return never
	}
	switch name {
	case "m":
		return Drawing
	case "@", "A", "B", "C", "D", "E", "F", "G", "H", "K", "L", "M", "P", "S", "T", "X", "Z", "`", "a", "b", "d", "e", "f", "r", "s", "u":
		return levelIf(len(params) <= 2, Drawing, never)
	case "J":
		return levelIf(highest <= 2, Drawing, Live) // 3 erases the scrollback, as `clear` does
	case "h", "l":
		return levelIf(first == 4 && len(params) == 1, Drawing, never) // insert
	case "?h", "?l", "?s", "?r":
		level := levelIf(name == "?h" || name == "?l", Drawing, Modes)
		for _, param := range params {
			level = max(level, modeLevel(param))
		}
		return level
	case "I", "g", "?J", "?K", " q", `"q`, "!p", ">m", ">u", "<u", "=u": // tabs, the cursor's shape, reset, how keys are sent
		return Modes
	case "c", ">c", "=c", "$p", "?$p", ">q", "?u", "?m": // which terminal this is, and what it can do
		return Live
	case "n", "?n": // its state, the cursor's place, light or dark
		return levelIf(len(params) == 1 && (first == 5 || first == 6 || first == 996), Live, never)
	case "t":
		return windowLevel(first)
	}
	return never
}

func levelIf(condition bool, then, otherwise Level) Level {
	if condition {
		return then
	}
	return otherwise
}

func modeLevel(mode int) Level {
	switch mode {
	case 7, 25, 47, 1047, 1049: // wrapping, the cursor, the alternate screen
		return Drawing
	case 1, 4, 5, 6, 12, 45, 66, 69, 1034, 1036, 1039, 1048, 2004, 2026, 2027, 2031, // keys, margins, pasting, updates, themes
		9, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016: // the mouse and focus
		return Modes
	case 2048: // has the size reported at once
		return Live
	}
	return never
}

// windowLevel leaves out all that moves a window, or reports a title that the program has chosen.
func windowLevel(operation int) Level {
	switch operation {
	case 22, 23: // save and restore the title
		return Modes
	case 14, 16, 18: // sizes
		return Live
	}
	return never
}

type oscRule struct {
	pattern *regexp.Regexp
	level   Level
}

// oscRules are compiled at their first use, as every process of ours would otherwise pay for that.
var oscRules = sync.OnceValue(func() []oscRule {
	const colour = `[\w#:/.]+`
	rule := func(level Level, pattern string) oscRule {
		return oscRule{regexp.MustCompile(`^(?:` + pattern + `)`), level}
	}
	return []oscRule{
		rule(Modes, `[012];|8;[^;]*;|133;[A-D](;\d*)?$`),                            // a title, a link, a prompt's parts
		rule(Modes, `(1[012]|4;\d+);`+colour+`$|11[012]$|104[\d;]*$`),               // colours
		rule(Live, `(1[012]|4;\d+);\?$`),                                            // a question about one
		rule(Live, `52;[cps0-7]*;[A-Za-z0-9+/=]*$`),                                 // copying; a ? would read the clipboard
		rule(Live, `9;4;[\d;]*$|9;\s*[^\d\s+-]|777;notify;`),                        // progress or a notification; other numbers run programs
		rule(Live, `99;((i=[\w-]{1,40}|d=[01]|p=title|p=body|a=focus|e=[01]):?)*;`), // kitty's notification, without a report
	}
})

func oscLevel(text string) Level {
	for _, rule := range oscRules() {
		if len(text) <= maxText && rule.pattern.MatchString(text) {
			return rule.level
		}
	}
	return never
}
