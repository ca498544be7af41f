package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const s3Form = "s3://BUCKET/PREFIX?endpoint=https://HOST&region=REGION"

type s3 struct {
	client         *minio.Client
	bucket, prefix string
}

func openS3(u *url.URL, installation string) (Bucket, error) {
	query := u.Query()
	endpoint, err := url.Parse(query.Get("endpoint"))
	switch {
	case u.User != nil:
		return nil, errors.New("--store takes no password; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https":
		return nil, fmt.Errorf("--store needs the S3 server's address, as in %s", s3Form)
	}
	for name := range query {
		if name != "endpoint" && name != "region" {
			return nil, fmt.Errorf("--store has no parameter %q; its form is %s", name, s3Form)
		}
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewEnvAWS(),
		Secure: endpoint.Scheme == "https", Region: cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), "us-east-1"),
		MaxRetries: 2, // The engine tries again, for as long as --store-wait says.
	})
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	return s3{client, u.Host, strings.TrimPrefix(path.Join(u.Path, installation), "/") + "/"}, nil
}

func (s s3) String() string {
	return fmt.Sprintf("s3://%s/%s at %s", s.bucket, s.prefix, s.client.EndpointURL().Host)
}

// Put makes one call. An upload in parts that was cut off would stay on the server, unlisted.
func (s s3) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	_, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, body, size, minio.PutObjectOptions{DisableMultipart: true})
	return err
}

func (s s3) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+key, options)
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fs.ErrNotExist
	}
	return body, err
}

func (s s3) List(ctx context.Context, folder string) (objects []Object, _ error) {
	prefix := s.prefix + folder + "/"
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		objects = append(objects, Object{strings.TrimPrefix(object.Key, prefix), object.LastModified})
	}
	return objects, ctx.Err()
}

func (s s3) Folders(ctx context.Context) (names []string, _ error) {
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix}) {
		if object.Err != nil {
			return nil, object.Err
		}
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, s.prefix), "/"); isFolder {
			names = append(names, name)
		}
	}
	return names, ctx.Err()
}

func (s s3) Remove(ctx context.Context, key string) error {
	return s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{})
}
