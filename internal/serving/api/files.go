package api

import (
	"context"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"path"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"

	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/wire"
)

const (
	binaryType = "application/octet-stream"
	filesGone  = "the store no longer has them, or they are in another replica's own folder"
)

func (s *Server) fileRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/job/{id}/files", Access: AnyCaller,
		ID: "list-files", Summary: "The files that a request's batches have written"}, s.listFiles)
	handle(s, Route{Method: http.MethodGet, Path: "/job/{id}/files/{stage}", Access: AnyCaller,
		ID: "get-file", Summary: "Download one of those files"}, s.getFile)
	handle(s, Route{Method: http.MethodGet, Path: kept.Route, Access: Environment,
		ID: "get-given-files", Summary: "The files that the token's stage is given, as a tar archive"}, s.givenFiles)
	s.documentBytes("/job/{id}/files/{stage}", binaryType, "The file")
	s.documentBytes(kept.Route, binaryType, "The archive")
}

func (s *Server) listFiles(ctx context.Context, in *RequestRef) (*reply[wire.Files], error) {
	r, err := s.find(ctx, *in)
	if err != nil {
		return nil, err
	}
	list, handles := wire.Files{Items: []wire.File{}, Missing: map[string]string{}}, kept.FilesOf(r.Stages)
	for _, stage := range slices.Sorted(maps.Keys(handles)) {
		handle := kept.Handle(handles[stage].(string))
		files, err := s.Store.Files(ctx, handle)
		switch {
		case handle.WhyLost() != "":
			list.Missing[stage] = handle.WhyLost()
		case errors.Is(err, kept.ErrGone):
			list.Missing[stage] = filesGone
		case err != nil:
			return nil, s.storeError(err)
		}
		for _, file := range files {
			list.Items = append(list.Items, wire.File{Stage: stage, Path: file.Path, Size: file.Size, Executable: file.Executable})
		}
	}
	return &reply[wire.Files]{list}, nil
}

type fileInput struct {
	RequestRef
	Stage string `path:"stage" maxLength:"200"`
	Path  string `query:"path" maxLength:"2000" doc:"As the list gives it."`
}

func (s *Server) getFile(ctx context.Context, in *fileInput) (*huma.StreamResponse, error) {
	r, err := s.find(ctx, in.RequestRef)
	if err != nil {
		return nil, err
	}
	if in.Path == "" {
		return nil, invalid("path", "name a file, as GET /job/%s/files lists it", r.ID)
	}
	text, _ := kept.FilesOf(r.Stages)[in.Stage].(string)
	if why := kept.Handle(text).WhyLost(); why != "" {
		return nil, problem(http.StatusGone, "the files of stage %q were not kept: %s", in.Stage, why)
	}
	file, body, err := s.Store.OpenFile(ctx, kept.Handle(text), in.Path)
	if text == "" || errors.Is(err, kept.ErrNoFile) {
		return nil, problem(http.StatusNotFound, "stage %.70q has written no file %.200q", in.Stage, in.Path)
	}
	if err != nil {
		return nil, s.storeError(err)
	}
	return &huma.StreamResponse{Body: func(call huma.Context) {
		defer body.Close()
		call.SetHeader("Content-Length", strconv.FormatInt(file.Size, 10))
		s.download(call, path.Base(file.Path), func(w io.Writer) error {
			_, err := io.CopyN(w, body, file.Size)
			return err
		})
	}}, nil
}

func (s *Server) givenFiles(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
	bearer := bearerOf(ctx)
	folders, err := s.Engine.GivenFiles(ctx, bearer.Environment, bearer.Stage)
	if err != nil {
		return nil, err
	}
	return &huma.StreamResponse{Body: func(call huma.Context) {
		s.download(call, "files.tar", func(w io.Writer) error { return s.Store.WriteTar(ctx, w, folders) })
	}}, nil
}

// download sends what a task wrote, which a browser must never take for a page of Usher's.
func (s *Server) download(call huma.Context, name string, write func(io.Writer) error) {
	c := humagin.Unwrap(call)
	c.Header("Content-Type", binaryType)
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	switch err := write(c.Writer); {
	case err == nil || call.Context().Err() != nil:
	case c.Writer.Written():
		s.logSometimes.Do(func() { s.Logger.Warn("a download was cut short", "route", c.FullPath(), "error", err) })
		panic(http.ErrAbortHandler) // It must not look whole.
	default:
		c.Writer.Header().Del("Content-Length")
		c.Writer.Header().Del("Content-Disposition")
		s.fail(c, s.storeError(err))
	}
}

// storeError names no address.
func (s *Server) storeError(err error) error {
	if errors.Is(err, kept.ErrGone) {
		return problem(http.StatusGone, "the files cannot be had: "+filesGone)
	}
	s.logSometimes.Do(func() { s.Logger.Warn("cannot read the store", "error", err) })
	return unavailable("the store cannot be read; usher doctor says why. Try again shortly")
}
