# Builds the program for a tag such as v1.2.3, and attaches it to a release. Cargo.toml tells `cargo binstall` the names.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: See that Cargo.toml leads to this release
        run: |
          if ! grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml; then
            echo "::error file=Cargo.toml::The tag $GITHUB_REF_NAME is not the package's version."
            exit 1
          fi
          line="repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\""
          grep -qxF "$line" Cargo.toml || echo "::warning file=Cargo.toml::cargo binstall needs this in [package]: $line"

  build:
    needs: check
    strategy:
      matrix:
        # Linux is built on an old image, since the program needs at least that image's glibc.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-latest, target: aarch64-apple-darwin}
          - {runner: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: target/${{ matrix.target }}/release/throttlesim${{ matrix.suffix }}
    steps:
      # The built-in scenarios must have the same bytes on every system.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --no-self-update && rustup default 1.95.0
      - run: cargo build --locked --release --target "$TARGET"
      - name: Try the program, and pack it
        run: |
          "$PROGRAM" run list-flood-isolated --check
          folder=throttlesim-$TARGET-$GITHUB_REF_NAME
          mkdir "$folder"
          cp "$PROGRAM" LICENSE README.md CHANGELOG.md "$folder"
          tar -czf "$folder.tar.gz" "$folder"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Make the release
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          changes=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md
          gh release create "$GITHUB_REF_NAME" ./*.tar.gz SHA256SUMS --verify-tag \
            --notes "[The changelog]($changes) says what is new, and has the upgrade steps."
