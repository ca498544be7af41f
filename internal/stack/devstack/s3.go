package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The one bucket of a server from StartS3, and the keys to it.
const (
	S3Bucket    = "usher"
	S3AccessKey = "usher"
	S3SecretKey = "for-tests-only"
)

// StartS3 starts SeaweedFS, an S3 server, which keeps its files in dir.
func StartS3(ctx context.Context, dir string) (*Server, error) {
	program, found := firstIn(toolDirs("s3", "bin"), "weed")
	if !found {
		return nil, errors.New("SeaweedFS is not in .tools/s3/bin; run `make test-tools`")
	}
	server, err := newServer("s3", dir, program)
	if err != nil {
		return nil, err
	}
	server.command.Args = []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=50", "-volume.minFreeSpace=10MiB", "-volume.preStopSeconds=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.ip.bind=127.0.0.1", "-s3.localSocket=s3.sock", "-s3.config=s3.json", "-s3.port.iceberg=0",
	}
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		port := server.ports[0].First + 2*i
		server.command.Args = append(server.command.Args, fmt.Sprintf("-%s.port=%d", part, port), fmt.Sprintf("-%s.port.grpc=%d", part, port+1))
	}
	server.ready = func(ctx context.Context) error { return writeToS3(ctx, server.Addr) }

	const identities = `{"identities": [{"name": "usher", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`
	err = os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil, identities, S3AccessKey, S3SecretKey), 0o600)
	if err == nil {
		err = server.Start(ctx)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

// writeToS3 makes the bucket, and proves that the server has somewhere to put an object.
func writeToS3(ctx context.Context, addr string) error {
	client, err := minio.New(addr, &minio.Options{Creds: credentials.NewStaticV4(S3AccessKey, S3SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		return err
	}
	_ = client.MakeBucket(ctx, S3Bucket, minio.MakeBucketOptions{}) // It may be there from an earlier try.
	_, err = client.PutObject(ctx, S3Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
	return err
}
