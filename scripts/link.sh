#!/bin/sh
# Makes `usher` mean bin/usher, by a link in the first usual folder that is on
# PATH and writable. It replaces no file, and edits no shell profile.
set -eu

binary=$PWD/bin/usher
[ "$(command -v usher || true)" -ef "$binary" ] && exit

gobin=$(go env GOBIN)
gopath=$(go env GOPATH)
for folder in "${gobin:-${gopath%%:*}/bin}" "$HOME/.local/bin" "$HOME/bin" /usr/local/bin; do
	case :$PATH: in *:"$folder":*) ;; *) continue ;; esac
	if [ -e "$folder/usher" ] && [ ! -L "$folder/usher" ]; then continue; fi
	if mkdir -p "$folder" 2>/dev/null && ln -sf "$binary" "$folder/usher" 2>/dev/null; then
		echo "Linked $folder/usher to bin/usher"
		exit
	fi
done
echo "No usual folder on PATH is writable. To type usher, run: export PATH=\"$PWD/bin:\$PATH\""
