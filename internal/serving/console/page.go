package console

import (
	"bytes"
	"cmp"
	"errors"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/api"
)

// polled is the Live of a page that no stream has news for.
const polled = "poll"

// page is what a file in pages/ is rendered with.
type page struct {
	Title string
	// Section is the entry in the navigation that the page belongs to.
	Section string
	// Live is the API's stream whose events make the page stale, or polled, or
	// empty for a page that does not change.
	Live  string
	Data  any
	Me    auth.Principal
	Query url.Values

	file     string
	status   int
	redirect string
}

// With returns the page's own address with one parameter changed.
func (p *page) With(name, value string) string {
	query := url.Values{}
	maps.Copy(query, p.Query)
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	return "?" + query.Encode()
}

// pages has each page, with the layout and parts that all share. They are parsed
// on first use, which spares the program's other commands.
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(embedded, "pages/parts/*.html"))
	files, _ := fs.Glob(embedded, "pages/*.html") // the pattern is well formed
	parsed := map[string]*template.Template{}
	for _, file := range files {
		parsed[path.Base(file)] = template.Must(template.Must(shared.Clone()).ParseFS(embedded, file))
	}
	return parsed
})

// serve makes a handler of a function that loads a page for a known caller.
func (c *console) serve(load func(*visit) (*page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := c.visit(r)
		r.Body = http.MaxBytesReader(w, r.Body, maxDraft)
		var p *page
		err := v.get("/whoami", &v.me)
		if err == nil {
			p, err = load(v)
		}
		if err != nil {
			p = v.failed(err)
		}
		v.render(w, p)
	})
}

func (v *visit) failed(err error) *page {
	refused, ok := errors.AsType[*api.Problem](err)
	if !ok {
		v.Logger.Error("a page of the console failed", "path", v.request.URL.Path, "error", err)
		refused = problem(http.StatusInternalServerError, "Usher could not make this page; its log has the cause")
	}
	if refused.Status == http.StatusUnauthorized && v.request.Method == http.MethodGet {
		return &page{redirect: "/ui/sign-in?" + url.Values{"next": {v.request.URL.RequestURI()}}.Encode()}
	}
	folder, _, _ := strings.Cut(strings.TrimPrefix(v.request.URL.Path, "/ui/"), "/")
	section := map[string]string{"templates": "templates", "new": "templates", "requests": "requests", "room": "requests"}[folder]
	p := &page{file: "problem.html", Title: refused.Title, Section: section, Data: refused, status: refused.Status}
	if refused.Status == http.StatusServiceUnavailable {
		p.Live = polled
	}
	return p
}

func (v *visit) render(w http.ResponseWriter, p *page) {
	if p.redirect != "" {
		http.Redirect(w, v.request, p.redirect, http.StatusSeeOther)
		return
	}
	p.Me, p.Query = v.me, v.query
	var html bytes.Buffer
	if err := pages()[p.file].ExecuteTemplate(&html, "layout", p); err != nil {
		v.Logger.Error("a page of the console failed", "page", p.file, "error", err)
		http.Error(w, "Usher could not make this page; its log has the cause", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = html.WriteTo(w) // the visitor has left
}

func missingPage(v *visit) (*page, error) {
	return nil, problem(http.StatusNotFound, "there is no page at "+v.request.URL.Path)
}
