// Package guestbook is the web app of the guestbook example: one page whose
// entries live in the environment's private Redis.
package guestbook

import (
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
)

const (
	entriesKey = "entries"
	maxEntries = 100
	maxLength  = 500
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Parse(pageText))

type book struct {
	store redis.UniversalClient
	title string
}

// Handler serves the page at /, takes the form field "entry" by POST there,
// and is healthy at /health for as long as Redis answers.
func Handler(store redis.UniversalClient, title string) http.Handler {
	b := book{store, title}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", b.show)
	mux.HandleFunc("POST /{$}", b.sign)
	mux.HandleFunc("GET /health", b.health)
	return mux
}

func (b book) show(w http.ResponseWriter, r *http.Request) {
	entries, err := b.store.LRange(r.Context(), entriesKey, 0, -1).Result()
	if err != nil {
		unavailable(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = page.Execute(w, map[string]any{"Title": b.title, "Entries": entries, "MaxLength": maxLength})
}

func (b book) sign(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
	entry := strings.TrimSpace(r.PostFormValue("entry"))
	if entry == "" || utf8.RuneCountInString(entry) > maxLength {
		http.Error(w, fmt.Sprintf(`the form field "entry" must have 1 to %d characters`, maxLength), http.StatusBadRequest)
		return
	}
	_, err := b.store.TxPipelined(r.Context(), func(pipe redis.Pipeliner) error {
		pipe.LPush(r.Context(), entriesKey, entry)
		pipe.LTrim(r.Context(), entriesKey, 0, maxEntries-1)
		return nil
	})
	if err != nil {
		unavailable(w, err)
		return
	}
	// Relative, so that it also works behind a gateway that adds a path.
	w.Header().Set("Location", "./")
	w.WriteHeader(http.StatusSeeOther)
}

func (b book) health(w http.ResponseWriter, r *http.Request) {
	if err := b.store.Ping(r.Context()).Err(); err != nil {
		unavailable(w, err)
		return
	}
	fmt.Fprintln(w, "ok")
}

func unavailable(w http.ResponseWriter, err error) {
	http.Error(w, "the guestbook cannot reach its Redis: "+err.Error(), http.StatusServiceUnavailable)
}
