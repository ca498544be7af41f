package console

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/serving/api"
)

// firstQuery selects what Usher itself fills in: nodes and environments.
const firstQuery = "nomad or usher"

type registryData struct {
	registry.Page
	Search, Problem string
}

func registryPage(v *visit) (*page, error) {
	data := registryData{Search: cmp.Or(strings.TrimSpace(v.query.Get("q")), firstQuery)}
	query := v.passOn("cursor")
	query.Set("q", data.Search)
	err := v.get("/registry?limit=25&"+query.Encode(), &data.Page)
	if refused, ok := errors.AsType[*api.Problem](err); ok && refused.Status == http.StatusUnprocessableEntity {
		data.Problem, err = strings.TrimPrefix(refused.Detail, "q: "), nil
	}
	return &page{file: "registry.html", Title: "Registry", Section: "registry", Live: polled, Data: data}, err
}
