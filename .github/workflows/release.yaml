name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Name the release
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"

      - name: Package the chart, the manifest, the plugin and the commands
        run: scripts/run deploy/package-release "$VERSION" "$REGISTRY" "$RUNNER_TEMP/release"

      # Only now, so that no dependency's install script finds the credentials.
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - name: Push the images
        run: |
          for target in operator agent; do
            docker buildx build --push --provenance=true --sbom=true --platform linux/amd64,linux/arm64 \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --file deploy/images/Dockerfile --target "$target" --tag "$REGISTRY/hsm-secrets-$target:$VERSION" .
          done

      - name: Push the chart
        run: scripts/run helm push "$RUNNER_TEMP/release/hsm-secrets-operator-chart-$VERSION.tgz" "oci://$REGISTRY/charts"

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes "$RUNNER_TEMP"/release/*
