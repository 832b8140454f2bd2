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
          brew install bash coreutils findutils gnu-sed grep gnupg tmux
          printf '/opt/homebrew/opt/%s/libexec/gnubin\n' coreutils findutils gnu-sed grep >> "$GITHUB_PATH"
          rustup toolchain install stable --profile minimal
          rustup default stable
      - name: Say what this Mac can enforce
        run: cargo run --locked -- doctor
      - name: Run the suite
        run: cargo test --workspace --locked --no-fail-fast
