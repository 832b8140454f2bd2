# Runs the tests on each version of macOS that GitHub hosts. Nothing else runs them on a Mac.
name: macos

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        # The last is the preview of macOS 27.
        runner: [macos-15, macos-15-intel, macos-26, macos-26-intel, xcode-27]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      # The tests make sockets in their temporary folders, and a socket's path has 103 bytes.
      TMPDIR: /private/tmp
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal
          rustup default stable
          cargo build --workspace --locked
      - name: Say what this Mac can enforce
        run: target/debug/stockade doctor
      - name: Run ordinary work with the system's own tools
        if: ${{ !cancelled() }}
        run: |
          brew install oven-sh/bun/bun
          .ci/checks/system-tools
      - name: Test the libraries
        if: ${{ !cancelled() }}
        run: cargo test --workspace --exclude stockade-cli --locked --no-fail-fast
      - name: Run the black-box suite, which must fail at its known gaps alone
        if: ${{ !cancelled() }}
        run: |
          # Its scripts are written for GNU's programs, and look for them in /opt/homebrew.
          brew install bash coreutils findutils gnu-sed grep util-linux gnupg tmux
          [ -e /opt/homebrew ] || sudo ln -s "$(brew --prefix)" /opt/homebrew
          rm /opt/homebrew/opt/coreutils/libexec/gnubin/mktemp
          cargo test --workspace --locked --test confined -- --ignored macos_fails
