package console

import (
	"net/url"
	"strconv"

	"github.com/usherq/usher/internal/wire"
)

// mostPageCalls bounds the calls made to fill one table. What is left is on its next page.
const mostPageCalls = 8

// list reads up to a number of rows. It reads on after a page that the API cut short,
// as it does when requests are large or few of them match. The first answer goes
// into first, of which page is a part or the whole.
func (v *visit) list(path string, query url.Values, rows int, first any, page *wire.RequestPage) error {
	query.Set("limit", strconv.Itoa(rows))
	if err := v.get(path+"?"+query.Encode(), first); err != nil {
		return err
	}
	for calls := 1; page.Next != "" && len(page.Items) < rows && calls < mostPageCalls; calls++ {
		query.Set("cursor", page.Next)
		query.Set("limit", strconv.Itoa(rows-len(page.Items)))
		var more wire.RequestPage
		if err := v.get(path+"?"+query.Encode(), &more); err != nil {
			return err
		}
		page.Items, page.Next = append(page.Items, more.Items...), more.Next
	}
	return nil
}
