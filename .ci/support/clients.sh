# shellcheck shell=bash
# Installs the toolchains that Debian lacks into $STOCKADE_TEST_CLIENTS, with micromamba. If that
# variable names a folder, they are kept there for the next time.

if [ -z "${STOCKADE_TEST_CLIENTS:-}" ]; then
    # The tests' user may be unable to read the checkout.
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    chmod a+rx "$scratch"
    export STOCKADE_TEST_CLIENTS=$scratch/clients
fi
prefix=$STOCKADE_TEST_CLIENTS
if [ ! -e "$prefix/bin/cargo" ]; then
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge \
        conda deno dotnet-sdk go-nocgo gradle grpcio grpcurl maven nodejs pnpm uv
    npm install --silent --global --prefix "$prefix" --no-audit --no-update-notifier bun yarn
    cp "$(command -v micromamba)" "$(rustc --print sysroot)/bin/cargo" "$prefix/bin"
fi
