# A version tag makes a draft release. Nothing is published to a registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    # The macOS back end has not been run on a Mac, and its failure must not hold the others back.
    continue-on-error: ${{ endsWith(matrix.target, 'darwin') }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --release --locked -p stockade-cli
      - name: Check the version
        if: github.ref_type == 'tag'
        run: test "$(target/release/stockade --version)" = "stockade ${GITHUB_REF_NAME#v}"
      - name: Run a command confined
        run: target/release/stockade run -- git status --short
      - name: Pack
        run: |
          binary=target/release/stockade
          tree=stockade-$TARGET
          mkdir dist
          deploy/packages/stage "$binary" "$tree"
          cp README.md LICENSE-* "$tree"
          tar -czf "dist/$tree.tar.gz" "$tree"
          python sdk/tools/pack.py --binary "$binary" --out dist
      - name: Pack for Debian and RPM
        if: runner.os == 'Linux'
        run: |
          command -v rpmbuild || .ci/support/apt-install rpm
          deploy/packages/build target/release/stockade dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * > "$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
