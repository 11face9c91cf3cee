# shellcheck shell=bash
# `need PROGRAM...` puts programs on the PATH. It installs those that are missing, and says so.

tools=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/target/tools

have() {
  case $1 in
    # Debian's python3 can't make a virtualenv until python3-venv is installed.
    python3) python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ;;
    node) node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

find_tools() {
  local folder
  # These go first, as they may stand in for a program that is there but won't do.
  if [ -d "$tools/python/bin" ] && ! have python3; then PATH=$tools/python/bin:$PATH; fi
  if [ -d "$tools/nodejs/bin" ] && ! have node; then PATH=$tools/nodejs/bin:$PATH; fi
  # Debian keeps Postgres's server programs off the PATH.
  for folder in "$tools"/*/bin /usr/lib/postgresql/*/bin; do
    if [ -d "$folder" ] && [[ :$PATH: != *:$folder:* ]]; then PATH=$PATH:$folder; fi
  done
}

# install_tool PROGRAM CONDA_PACKAGE BREW_PACKAGE APT_PACKAGE GO_PACKAGE, with `-` where there is none.
# It prefers what needs no root and stays in target/tools.
install_tool() {
  local conda sudo=
  conda=$(command -v micromamba || command -v mamba || command -v conda || true)
  [ "$(id -u)" = 0 ] || sudo=sudo
  # Postgres runs as another user than root, who may not be let into root's folders.
  if [ "$1" = initdb ] && [ -z "$sudo" ] && have apt-get; then conda=; fi
  if [ -n "$conda" ] && [ "$2" != - ]; then
    echo "$1 is missing: installing $2 from conda-forge into $tools/$2." >&2
    "$conda" create --quiet --yes --prefix "$tools/$2" --override-channels --channel conda-forge "$2" >&2
  elif [ "$3" != - ] && have brew; then
    echo "$1 is missing: installing $3 with Homebrew." >&2
    brew install "$3" >&2 && PATH=$PATH:$(brew --prefix "$3")/bin
  elif [[ $1 = prometheus || $1 = promtool || $1 = pgbouncer ]] && have apt-get; then
    # Installing it would also start a service.
    echo "$1 is missing: unpacking Debian's package into $tools/$1." >&2
    mkdir -p "$tools/$1/bin" && (
      cd "$tools/$1" || exit
      apt-get download -qq "$4" || { $sudo apt-get update -qq && apt-get download -qq "$4"; }
      dpkg-deb --extract ./*.deb . && cp usr/*bin/"$1" bin
      if ldd "bin/$1" | grep -q 'not found'; then
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get satisfy -qq -y "$(dpkg-deb --field ./*.deb Depends)"
      fi
    ) >&2
  elif [ "$4" != - ] && have apt-get && have "${sudo:-true}"; then
    echo "$1 is missing: installing $4 with apt-get." >&2
    $sudo apt-get update -qq >&2 && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$4" >&2
  elif [ "$5" != - ] && have go; then
    echo "$1 is missing: building it with Go into $tools/go." >&2
    GOBIN=$tools/go/bin go install "$5@latest" >&2
  else
    echo "$1 is missing. Install it, or install micromamba so that this script can." >&2
    return 1
  fi
}

need() {
  local program
  find_tools
  for program in "$@"; do
    have "$program" || case $program in
      initdb) install_tool initdb postgresql postgresql@17 postgresql - ;;
      redis-server) install_tool redis-server redis-server redis redis-server - ;;
      grpcurl) install_tool grpcurl grpcurl grpcurl - github.com/fullstorydev/grpcurl/cmd/grpcurl ;;
      buf) install_tool buf buf buf - github.com/bufbuild/buf/cmd/buf ;;
      shellcheck) install_tool shellcheck shellcheck shellcheck shellcheck - ;;
      prometheus) install_tool prometheus prometheus prometheus prometheus - ;;
      # conda-forge's Prometheus comes without it, and Debian 13 has moved it to a package of its own.
      promtool) install_tool promtool - prometheus "$(apt-cache pkgnames promtool 2>/dev/null | grep -x promtool || echo prometheus)" - ;;
      pgbouncer) install_tool pgbouncer - pgbouncer pgbouncer - ;;
      chromedriver) install_tool chromedriver - - chromium-driver - ;;
      npm) install_tool npm nodejs node npm - ;;
      node) install_tool node nodejs node - - ;;
      make) install_tool make make make make - ;;
      ip) install_tool ip - - iproute2 - ;;
      etcd) install_tool etcd etcd etcd etcd-server - ;;
      kube-apiserver) install_tool kube-apiserver kubernetes-server - - - ;;
      helm) install_tool helm kubernetes-helm helm - - ;;
      docker-compose) install_tool docker-compose docker-compose docker-compose - - ;;
      python3) install_tool python3 python python python3-venv - ;;
    esac
    find_tools
  done
}
