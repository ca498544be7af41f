package teststack

import (
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
)

// S3 starts an S3 server that the test may stop and start again, and returns it with its address for --store.
func S3(t testing.TB) (*devstack.Server, string) {
	t.Helper()
	server, err := devstack.StartS3(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server, "s3://" + devstack.S3Bucket + "/kept?endpoint=http://" + server.Addr
}
