name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # The minimum supported version, so that CI proves it.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # The runner's image has PostgreSQL, Chromium, nginx and OpenSSL.
      - run: cargo xtask conformance
      - run: cargo xtask test --interop

  archive:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo xtask test --only install
      - run: cargo xtask release "${GITHUB_REF_NAME#v}" --dry-run
      - run: docker build .
      - uses: actions/upload-artifact@v4
        with:
          name: archive
          path: target/dist/*.tar.gz*
