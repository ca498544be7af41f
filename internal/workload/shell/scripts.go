package shell

import (
	"path"
	"strconv"
	"strings"
)

// The scripts are constants. What a caller gives reaches them only as arguments, so it stays text.
const (
	// begin marks the shell's process ID, and goes to the task's folder. Variables that are set before
	// the command starts have a prefix, so as not to change one of the task's.
	begin = `usher_mark=$1; shift
printf '\377%s%010d' "$usher_mark" $$
cd "${NOMAD_TASK_DIR%/*}/" 2>/dev/null
`
	// The size is set here because Nomad sets it only after the command has started.
	onTerminal = begin + `export TERM="$1"; stty rows "$2" cols "$3" 2>/dev/null; shift 3
exec "$@"`

	// The shell marks the end of both outputs, and stays until the input has the mark too. If the
	// input has ended before, it can only give a container's output some time to arrive.
	onPipes = begin + `usher_input=$1; shift
exec 3>&2 2>/dev/null
(exec 2>&3 3>&-; [ "$usher_input" = true ] || exec </dev/null; exec "$@")
code=$?
printf '\377%s%010d' "$usher_mark" $code
printf '\377%s%010d' "$usher_mark" $code >&3
while read -r line; do [ "$line" != "$usher_mark" ] || exit $code; done
[ "$NOMAD_TASK_DIR" != /local ] || sleep 5
exit $code`

	// readArguments is for a shell that starts before its command is known. Each comes as a line, after a plus.
	readArguments = `while IFS= read -r usher_line || exit; [ "$usher_line" ]; do set -- "$@" "${usher_line#+}"; done
`

	// stopTree signals a process and its descendants. Under raw_exec they have no process group of their own.
	stopTree = `tree=" $1 " before=
while [ "$tree" != "$before" ]; do
	before=$tree
	for file in /proc/[0-9]*/stat; do
		read -r line <"$file" || continue
		set -- "${line%% *}" ${line##*) }
		case $tree in *" $1 "*) ;; *" $3 "*) tree="$tree$1 " ;; esac
	done
done
kill -TERM $tree; kill -HUP $tree`

	// A copy that gets another name is unpacked beside its place, and moved there.
	unpack = `set -e
case $1 in */) mkdir -p "$1" ;; esac
[ "$2" != . ] || mkdir -p "$1"
if [ -d "$1" ]; then cd "$1"; umask 0; exec tar -xpof -; fi
mkdir -p "${1%/*}/"
draft=${1%/*}/.usher-$$
mkdir "$draft"
trap 'rm -rf "$draft"' EXIT
trap 'exit 1' TERM HUP
(cd "$draft"; umask 0; exec tar -xpof -)
mv -f "$draft/$2" "$1"`

	pack = `set -e
if [ -d "$1" ]; then cd "$1"; exec tar -cf - .; fi
[ -e "$1" ] || { printf 'there is no file or folder %s\n' "${1#./}" >&2; exit 66; }
cd "${1%/*}/"
exec tar -chf - "./${1##*/}"`
)

func script(text string, args ...string) []string {
	return append([]string{"/bin/sh", "-c", text, "sh"}, args...)
}

// underShell returns the script that runs a command, and its arguments.
func (c *Command) underShell(mark string) (text string, args []string) {
	if c.Terminal == "" {
		return onPipes, append([]string{mark, strconv.FormatBool(c.Stdin)}, c.Args...)
	}
	return onTerminal, append([]string{mark, c.Terminal, strconv.Itoa(c.Size.Height), strconv.Itoa(c.Size.Width)}, c.Args...)
}

// Unpack is the command that takes a tar archive of one file or folder with this name, and puts that at
// a path, or into it if it is a folder. With the name ".", the archive has what is to go into the folder.
func Unpack(to, name string) Command {
	return Command{Args: script(unpack, anchor(to), name), Stdin: true, NeedsShell: true}
}

// Pack is the command that writes a tar archive of one file, or of a folder as ".".
func Pack(from string) Command { return Command{Args: script(pack, anchor(from)), NeedsShell: true} }

// anchor gives a path a slash, and keeps it from looking like an option.
func anchor(file string) string {
	if path.IsAbs(file) || strings.HasPrefix(file, "./") {
		return file
	}
	return "./" + file
}
