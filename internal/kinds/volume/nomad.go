package volume

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
)

// callTimeout is a little over what Nomad allows a plugin.
const callTimeout = 70 * time.Second

// Nomad is what volumes need of it. An error that is a *failure.Failure is its verdict, and any other an outage.
type Nomad interface {
	Namespace() string
	Cluster() (jobs.Cluster, error)
	Node(id string) *api.Node
	CreateVolume(ctx context.Context, volume *api.HostVolume) (*api.HostVolume, error)
	// GetVolume returns nil for one that does not exist.
	GetVolume(ctx context.Context, namespace, id string) (*api.HostVolume, error)
	ListVolumes(ctx context.Context, namespace, namePrefix string) ([]*api.HostVolumeStub, error)
	// DeleteVolume with force has Nomad forget a volume whose node it cannot reach.
	DeleteVolume(ctx context.Context, namespace, id string, force bool) error
}

// Connect gives a client the interface of Nomad.
func Connect(client *jobs.Client) Nomad { return connected{client} }

type connected struct{ *jobs.Client }

func (c connected) CreateVolume(ctx context.Context, volume *api.HostVolume) (*api.HostVolume, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options := (&api.WriteOptions{Namespace: volume.Namespace}).WithContext(ctx)
	created, _, err := c.API().HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: volume}, options)
	if err != nil {
		return nil, c.explain(ctx, "create", volume.Namespace, err)
	}
	return created.Volume, nil
}

func (c connected) GetVolume(ctx context.Context, namespace, id string) (*api.HostVolume, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	volume, _, err := c.API().HostVolumes().Get(id, (&api.QueryOptions{Namespace: namespace}).WithContext(ctx))
	if reply, _ := errors.AsType[api.UnexpectedResponseError](err); reply.StatusCode() == http.StatusNotFound {
		return nil, nil
	}
	return volume, c.explain(ctx, "read", namespace, err)
}

func (c connected) ListVolumes(ctx context.Context, namespace, namePrefix string) ([]*api.HostVolumeStub, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stubs, _, err := c.API().HostVolumes().List(nil, (&api.QueryOptions{Namespace: namespace, Prefix: namePrefix}).WithContext(ctx))
	if err == nil && len(stubs) == 0 {
		// A token that may not read volumes is shown an empty list, and refused only a single one.
		_, err = c.GetVolume(ctx, namespace, "00000000-0000-0000-0000-000000000000")
		return nil, err
	}
	return stubs, c.explain(ctx, "list", namespace, err)
}

func (c connected) DeleteVolume(ctx context.Context, namespace, id string, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	path := "/v1/volume/host/" + url.PathEscape(id)
	if force {
		path += "?force=true"
	}
	_, err := c.API().Raw().Delete(path, nil, (&api.WriteOptions{Namespace: namespace}).WithContext(ctx))
	return c.explain(ctx, "delete", namespace, err)
}

// Nomad answers a volume that it will never take with a 500, as it does when it has no leader.
var refusalText = regexp.MustCompile(`validation failed|invalid value for|no such plugin|all servers should be running`)

func (c connected) explain(ctx context.Context, verb, namespace string, err error) error {
	reply, _ := errors.AsType[api.UnexpectedResponseError](err)
	switch {
	case err == nil:
		return nil
	case c.Forbidden(ctx, err):
		return failure.New(failure.InvalidConfig, "Usher's Nomad token may not %s volumes in namespace %q; "+
			`an operator gives its policy the capability "host-volume-write"`, verb, namespace)
	case refusalText.MatchString(reply.Body()):
		return failure.New(failure.InvalidConfig, "Nomad refused the volume: %s", strings.Join(strings.Fields(reply.Body()), " "))
	}
	return fmt.Errorf("have Nomad %s a volume: %w", verb, err)
}
