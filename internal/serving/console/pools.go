package console

import "github.com/usherq/usher/internal/wire"

type poolsData struct {
	excerpt[wire.Pool]
	Windows []wire.Window
}

func poolsPage(v *visit) (*page, error) {
	var pools wire.Pools
	err := v.get("/pools", &pools)
	data := poolsData{Windows: pools.Windows}
	if err == nil {
		data.excerpt, err = excerptOf(v, pools.Items)
	}
	return &page{file: "pools.html", Title: "Warm pools", Section: "pools", Live: polled, Data: data}, err
}
