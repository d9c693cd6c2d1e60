# shellcheck shell=bash
# What the scripts in this directory share.

cache=${MCPOPS_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mcpops-ci}
mkdir -p "$cache"
PATH=$PATH:/usr/sbin:/sbin

# step NAME: ends the step before, and starts this one.
step() {
  end_step
  step_name=$1 step_start=$SECONDS
  printf '\n== %s\n' "$1"
}

# end_step: prints how long the current step took, if there is one.
end_step() {
  [[ -z ${step_name:-} ]] || printf '== %s took %d s\n' "$step_name" $((SECONDS - step_start))
  step_name=
}

fail() {
  echo "$0: $1" >&2
  exit 1
}

# need PROGRAM PACKAGE: installs the Debian package when the program is missing.
need() {
  command -v "$1" >/dev/null || install_package "$1" "$2"
}

# install_package WHAT PACKAGE
install_package() {
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    fail "$1 is missing; install the package $2"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$2"
}

# python_environment REQUIREMENT...: installs them once in a venv of their own, and puts its programs on the PATH.
python_environment() {
  local prefix
  prefix=$cache/venv-$(checksum "$@")
  if [[ ! -e $prefix/installed ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_package "Python's venv module" python3-venv
    python3 -m venv --clear "$prefix"
    "$prefix/bin/pip" install --quiet --disable-pip-version-check "$@"
    touch "$prefix/installed"
  fi
  PATH=$prefix/bin:$PATH
}

checksum() {
  cksum <<<"$*" | cut -d ' ' -f 1
}

# isolated [NAME=VALUE...] COMMAND...: runs with a scratch HOME and no variable but the toolchain's, so that no test
# can reach a real key, config or transcript.
isolated() {
  local home status=0
  home=$(mktemp -d)
  env -i HOME="$home" PATH="$PATH" LANG=C.UTF-8 \
    CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" \
    CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}" "$@" || status=$?
  rm -rf "$home"
  return "$status"
}
