#!/usr/bin/env bash
# Gets the programs that the tests need beside Python, from Debian's packages.
set -euo pipefail
tools="$(dirname "$0")/../.cache/tools"
has() { PATH="$tools/usr/bin:$PATH" command -v "$1" >/dev/null; }

missing=()
has java || missing+=(default-jre-headless)
has mvn || missing+=(maven)
has docker-compose || docker compose version &>/dev/null || missing+=(docker-compose)
has prometheus && has promtool && ((${#missing[@]} == 0)) && exit

if ! has apt-get || ((EUID && ${#missing[@]})); then
    echo "Install these, or the tests that need them fail: prometheus ${missing[*]}" >&2
    has apt-get || exit 0
fi
if ((EUID == 0)); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
fi
if ! (has prometheus && has promtool); then
    # Unpacked rather than installed, which would start a server on every interface.
    mkdir -p "$tools" && cd "$tools"
    apt-get download -qq prometheus $(apt-cache pkgnames promtool)
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
fi
