# Tests every change. A tag vX.Y.Z also publishes the image and the chart to the repository's own packages.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/tenon
          key: programs-${{ hashFiles('sandbox/servers/*.py', 'tests/charts/test_bundled_temporal.py') }}
      - run: make test-all

  kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        # The oldest and the newest that the sandbox runs.
        version: ["1.31", "1.34"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/tenon
          key: kubernetes-${{ matrix.version }}-${{ hashFiles('sandbox/servers/*.py') }}
      - run: make test-version KUBERNETES_VERSION=${{ matrix.version }}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag tenon .
      - name: Plan in the image, confined as the chart confines it
        run: >-
          docker run --rm --read-only --cap-drop ALL --network none --volume "$PWD/examples:/examples:ro"
          tenon plan -f /examples/nodepool.yaml -f /examples/workload.yaml

  publish:
    if: github.ref_type == 'tag'
    needs: [test, kubernetes, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - name: Check the tag against the chart's version
        run: |
          version=$(yq .version charts/tenon/Chart.yaml)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the chart's version is $version."
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >> "$GITHUB_ENV"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Publish the image
        run: |
          docker build --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker push "$IMAGE:$VERSION"
      - name: Publish the chart, with that image as its default
        run: |
          yq --inplace '.controller.image.repository = strenv(IMAGE)' charts/tenon/values.yaml
          helm package charts/tenon
          helm push "tenon-$VERSION.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
