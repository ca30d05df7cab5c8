# For a repository that keeps its specs in specs/ and a copy of trainspec in tools/trainspec.
name: trainspec
on: [push, pull_request]

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-go@v5
        with:
          go-version-file: tools/trainspec/go.mod
          cache-dependency-path: tools/trainspec/go.sum
      - run: go install -C tools/trainspec ./cmd/trainspec
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/trainspec
            ~/.cache/huggingface
          key: trainspec-${{ matrix.shard }}-${{ hashFiles('specs/**') }}
          restore-keys: trainspec-${{ matrix.shard }}-
      - run: trainspec run specs/ --shard ${{ matrix.shard }}/4 --json shard-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-go@v5
        with:
          go-version-file: tools/trainspec/go.mod
          cache-dependency-path: tools/trainspec/go.sum
      - run: go install -C tools/trainspec ./cmd/trainspec
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: trainspec merge shard-*.json --junit junit.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            junit.xml
            report.html
