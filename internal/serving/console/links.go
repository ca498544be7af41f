package console

import (
	"maps"
	"net/url"
	"slices"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// link is an output that is a web address.
type link struct {
	Name string
	// Href is the address itself or, if that is sensitive, the console's way there. So no page holds it unasked.
	Href string
	// hidden is the address, if it is sensitive.
	hidden string
}

// Usable reports whether the addresses among its outputs still lead anywhere.
func (r *shown) Usable() bool {
	return r.State == queue.Claimed || r.State == queue.Completed || r.State == queue.Asleep && r.Routed()
}

func (v *visit) linksOf(r *shown) (links []link, err error) {
	if !r.Usable() {
		return nil, nil
	}
	outputs := r.Outputs
	if r.Revealable {
		var revealed wire.Request
		reader := *v
		if !v.query.Has("open") { // The page only finds out which outputs are links.
			reader.request = v.request.WithContext(audit.WithUnseen(v.request.Context()))
		}
		if err := reader.get("/job/"+r.ID+"?reveal=true", &revealed); err != nil {
			return nil, err
		}
		outputs = revealed.Outputs
	}
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if !isLink(outputs[name]) {
			continue
		}
		l := link{Name: name, Href: text(outputs[name])}
		if !isLink(r.Outputs[name]) {
			l.hidden, l.Href = l.Href, "/ui/room/"+r.ID+"?open="+url.QueryEscape(name)
		}
		links = append(links, l)
	}
	return links, nil
}

// open leads to a sensitive link, which only its owner has, or else to the room, which says how the request stands.
// If it led to any link, an owner could give an operator an address of Usher's that ends at another site.
func (r *shown) open(name string) *page {
	for _, l := range r.Links {
		if l.Name == name && l.hidden != "" {
			return &page{redirect: l.hidden}
		}
	}
	return &page{redirect: "/ui/room/" + r.ID}
}
