#!/bin/sh
# Builds the release archives and their checksums into dist/.
# VERSION names them, and PLATFORMS may narrow the list.
set -eu

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}

rm -rf dist
mkdir -p dist/completions
go build -o dist/usher ./cmd/usher
for shell in bash zsh fish; do
	dist/usher completion "$shell" >"dist/completions/usher.$shell"
done

for platform in $platforms; do
	name=usher_${version}_${platform%/*}_${platform#*/}
	echo "$name"
	mkdir "dist/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/$name/usher" ./cmd/usher
	cp -R LICENSE README.md docs deploy dist/completions "dist/$name/"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/${name:?}"
done

cd dist
rm -r usher completions
if command -v sha256sum >/dev/null; then
	sha256sum -- *.tar.gz >SHA256SUMS
else
	shasum -a 256 -- *.tar.gz >SHA256SUMS
fi
