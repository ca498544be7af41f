package sheet

import "strings"

// Text returns someone's text as a cell of a CSV file. What a spreadsheet would
// run as a formula gets an apostrophe in front.
func Text(text string) string {
	if strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0 || strings.IndexAny(text, "\t\r\n") == 0 {
		return "'" + text
	}
	return text
}

// fromText undoes Text.
func fromText(cell string) string {
	if text, marked := strings.CutPrefix(cell, "'"); marked && Text(text) == cell {
		return text
	}
	return cell
}
