// Package wire holds the documents that the API and its clients exchange. It
// imports nothing of the server, so a client needs only this and internal/client.
//
// The names of the types are those of the schemas in /openapi.json, and the
// tags of their fields are what the API validates. Both are promised to clients.
package wire
