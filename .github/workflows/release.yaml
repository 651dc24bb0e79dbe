name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      # cosign signs with the workflow's identity, and needs no key.
      id-token: write
    env:
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - uses: actions/setup-node@49933ea5288caeca8642d1e84afbd3f7d6820020 # v4.4.0
        with:
          node-version: 24
      - uses: azure/setup-helm@b9e51907a09c216f16ebe8536097933489208112 # v4.3.0
        with:
          version: v4.2.0
      - uses: docker/setup-qemu-action@29109295f81e9208d7d86ff1c6c12d2833863392 # v3.6.0
      - uses: docker/setup-buildx-action@e468171a9de216ec08956ac3ada2f0791b6bd435 # v3.11.1
      - uses: sigstore/cosign-installer@d58896d6a1865668819e1d91763c7751a165e159 # v3.9.2

      - name: Make the files
        run: |
          : "${IMAGE_REPOSITORY:?Set this variable in the settings of the repository}"
          npm ci --ignore-scripts
          npm run release
          test -f "release/slotkeeper-${GITHUB_REF_NAME#v}.tgz" || { echo "The tag is not the changelog's version."; exit 1; }

      - name: Build, push and sign the image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE_REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker buildx build --platform linux/amd64,linux/arm64 --push --metadata-file image.json \
            --tag "$IMAGE_REPOSITORY:${GITHUB_REF_NAME#v}" .
          cosign sign --yes --recursive "$IMAGE_REPOSITORY@$(jq -r '."containerimage.digest"' image.json)"

      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cosign sign-blob --yes --bundle release/SHA256SUMS.bundle release/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" release/* --verify-tag --notes "See CHANGELOG.md for the upgrade steps."
