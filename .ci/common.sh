# shellcheck shell=bash
# What the scripts in this directory share.

cache=${MCPOPS_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mcpops-ci}
mkdir -p "$cache"
PATH=$PATH:/usr/sbin:/sbin

step() {
  printf '\n== %s\n' "$1"
}

fail() {
  echo "$0: $1" >&2
  exit 1
}

# need PROGRAM PACKAGE: installs the Debian package when the program is missing.
need() {
  command -v "$1" >/dev/null && return
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    fail "$1 is missing; install the package $2"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$2"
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
