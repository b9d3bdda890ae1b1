#!/usr/bin/env bash
# Run the smoke scenarios with hangcheck and the programs both on a CPython that is built for musl.
#   platforms/musl.sh [SCENARIO...]
# It needs a Debian host with musl-tools, dpkg-dev and uv. The first run builds CPython.
set -euo pipefail
cd "$(dirname "$0")/.."
project=$PWD work=$PWD/.tools/musl
prefix=$work/prefix cpu=$(uname -m)

if [ ! -e "$prefix/bin/python3" ]; then
  # Debian ships no libraries for musl, so the two that hangcheck needs are built from source too.
  rm -rf "$work"
  mkdir -p "$work"/{lists/partial,source} "$prefix/include"
  echo "deb-src http://deb.debian.org/debian bookworm main" >"$work/sources.list"
  apt=(-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/nonexistent
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
  cd "$work/source"
  apt-get "${apt[@]}" -qq update
  apt-get "${apt[@]}" -qq source zlib libffi python3.11 >/dev/null
  # musl-gcc sees only musl's own headers, and these parts also need the kernel's.
  ln -sfn /usr/include/linux /usr/include/asm-generic "/usr/include/$cpu-linux-gnu/asm" "$prefix/include/"
  export CC=musl-gcc CFLAGS="-O1 -fPIC" CPPFLAGS=-I$prefix/include LDFLAGS=-L$prefix/lib
  build() { (cd "$1" && ./configure --prefix="$prefix" "${@:2}" && make -j"$(nproc)" && make install) >>"$work/log" 2>&1; }
  build zlib-*/
  build libffi-*/ --disable-shared --disable-docs --disable-multi-os-directory
  # Debian's patches fit CPython to glibc and to Debian's folders, so this takes the plain source.
  tar xf python3.11_*.orig.tar.gz
  # CPython's build would ask for the host's multiarch name, and so take glibc's headers.
  sed -i 's/[$]CC --print-multiarch/true/' Python-*/configure
  sed -i '/self.add_multiarch_paths()/d' Python-*/setup.py
  LDFLAGS+=" -Wl,-rpath,$prefix/lib" PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig build Python-*/ --without-ensurepip --disable-test-modules OPT=-DNDEBUG
fi

# uv finds out that this Python runs on musl, and so takes the wheels for that.
uv venv -q --clear -p "$prefix/bin/python3" "$work/venv"
uv pip install -q -p "$work/venv" --compile-bytecode "$project"
cd "$work"
venv/bin/hangcheck doctor
venv/bin/hangcheck smoke "$@"
