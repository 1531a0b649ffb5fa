package safetext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible reports whether r is drawn by itself, if only as a space. That leaves
// out all that has Unicode's property Default_Ignorable_Code_Point.
func Visible(r rune) bool {
	return unicode.IsGraphic(r) && (r < utf8.RuneSelf || !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

const (
	nonJoiner  = '\u200c'
	joiner     = '\u200d'
	textStyle  = '\ufe0e'
	emojiStyle = '\ufe0f'
	keycap     = '\u20e3'
)

// shapes reports whether r, which is not Visible, is one that emoji and some
// scripts are spelt with, in a place where it changes how its neighbours look.
// None qualifies twice in a row, so no run of them can carry hidden text.
func shapes(before string, r rune, after string) bool {
	last, size := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	switch r {
	case textStyle, emojiStyle:
		return isPictograph(last) || next == keycap && strings.ContainsRune("#*0123456789", last)
	case joiner, nonJoiner:
		if last == emojiStyle {
			last, _ = utf8.DecodeLastRuneInString(before[:len(before)-size])
			return r == joiner && isPictograph(last) && isPictograph(next)
		}
		return r == joiner && isPictograph(last) && isPictograph(next) || joins(last) && joins(next)
	}
	return false
}

func isPictograph(r rune) bool {
	return r >= utf8.RuneSelf && r != utf8.RuneError && unicode.IsSymbol(r) || strings.ContainsRune("‼⁉ℹ〰〽", r)
}

// joins holds for the letters and marks of scripts whose spelling needs joiners.
func joins(r rune) bool {
	return Visible(r) && unicode.In(r, unicode.L, unicode.M) && unicode.In(r,
		unicode.Arabic, unicode.Syriac, unicode.Devanagari, unicode.Bengali, unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya,
		unicode.Tamil, unicode.Telugu, unicode.Kannada, unicode.Malayalam, unicode.Sinhala, unicode.Khmer, unicode.Myanmar)
}
