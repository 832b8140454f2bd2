# Runs the tests on a Mac, which nothing else does.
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
    runs-on: macos-15
    timeout-minutes: 45
    env:
      # The tests make sockets in their temporary folders, and a socket's path has 103 bytes.
      TMPDIR: /private/tmp
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install what the tests drive
        run: |
          brew install bash coreutils findutils gnu-sed grep util-linux gnupg tmux
          printf '/opt/homebrew/opt/%s/libexec/gnubin\n' coreutils findutils gnu-sed grep >> "$GITHUB_PATH"
          rustup toolchain install stable --profile minimal
          rustup default stable
      - name: Say what this Mac can enforce
        run: cargo run --locked -- doctor
      - name: Test the libraries
        run: cargo test --workspace --exclude stockade-cli --locked --no-fail-fast
      - name: Run the black-box suite, which must fail at its known gaps alone
        if: ${{ !cancelled() }}
        run: cargo test --workspace --locked --test confined -- --ignored macos_fails
