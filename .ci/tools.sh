# Sourced by run and matrix: programs from conda-forge, in a directory that is removed when the script ends.
export NO_COLOR=1

tools=$(mktemp -d)
# Under root, the read-only tests start these Node binaries as another user.
chmod 755 "$tools"
trap 'rm -rf "$tools"' EXIT

install_tools() { micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"; }
with_tools() {
  echo "== $1: ${*:2}"
  PATH="$tools/$1/bin:$PATH" "${@:2}"
}
conform() { node dist/cli.cjs conform "$@"; }
