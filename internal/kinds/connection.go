package kinds

import (
	"fmt"
	"time"

	"github.com/usherq/usher/internal/kinds/remote"
	"github.com/usherq/usher/stages"
)

// connection is this replica's client for one registered module. It is kept
// because it holds the module's slots and remembers whether it is away.
type connection struct {
	target target
	client *remote.Module
	module stages.Module
}

// target is all that a connection is built from.
type target struct {
	url, secret, schema string
	timeout             stages.Duration
}

func (c *Catalog) connect(r Registration) (stages.Module, error) {
	kind, want := r.Description.Kind, target{r.URL, r.Secret, string(r.Description.Schema), r.Timeout}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.remotes[kind]; ok {
		if known.target == want {
			return known.module, nil
		}
		known.client.Close()
	}
	client, err := remote.New(remote.Options{
		URL: r.URL, Secret: r.Secret, Name: kind,
		KeyID: c.options.KeyID, WaitingList: c.options.WaitingList, Timeout: time.Duration(r.Timeout),
	})
	if err != nil {
		return nil, fmt.Errorf("connect to module %q: %w", kind, err)
	}
	module, err := withSchema(client, r.Description)
	if err != nil {
		return nil, fmt.Errorf("connect to module %q: %w", kind, err)
	}
	c.remotes[kind] = connection{want, client, module}
	return module, nil
}
