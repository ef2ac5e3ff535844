# From the repository's root:
#   docker build -f deploy/images/Dockerfile --target operator -t hsm-secrets-operator .
#   docker build -f deploy/images/Dockerfile --target agent -t hsm-secrets-agent .

# Debian 13 or later, with Node 24 and its headers.
ARG BASE_IMAGE=docker.io/library/node:24-trixie-slim

# The bundles are the same on every architecture, so they are never built under emulation.
FROM --platform=$BUILDPLATFORM $BASE_IMAGE AS manifests
COPY . /src
RUN find /src -type f ! -name 'package*.json' ! -name .npmrc -delete && find /src -type d -empty -delete

FROM --platform=$BUILDPLATFORM $BASE_IMAGE AS bundles
# For a build behind a proxy that inspects TLS.
ARG NODE_EXTRA_CA_CERTS
WORKDIR /src
COPY --from=manifests /src .
RUN npm ci --ignore-scripts --no-audit --no-fund && npm cache clean --force
COPY . .
RUN TURBO_TELEMETRY_DISABLED=1 npx turbo run build --filter=@hsm/operator --filter=@hsm/agent

# The PKCS#11 binding is the one native part.
FROM $BASE_IMAGE AS binding
RUN apt-get update && apt-get install -y --no-install-recommends g++ make python3
COPY --from=bundles /src/node_modules/pkcs11js /pkcs11js
WORKDIR /pkcs11js
RUN prefix=$(node -p 'path.resolve(process.execPath, "../..")') \
 && node "$prefix/lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js" rebuild --nodedir="$prefix" \
 && strip build/Release/pkcs11.node \
 && mkdir /out && cp --parents package.json index.js LICENSE* build/Release/pkcs11.node /out

FROM $BASE_IMAGE AS runtime
RUN prefix=$(node -p 'path.resolve(process.execPath, "../..")') \
 && rm -rf "$prefix/lib/node_modules" "$prefix/include" /opt/yarn* /usr/local/bin/npm /usr/local/bin/npx /usr/local/bin/yarn* /usr/local/bin/corepack \
 && mkdir /app && echo '{"type":"module"}' >/app/package.json
ENV NODE_ENV=production

FROM runtime AS operator
COPY deploy/crds /app/crds
COPY deploy/images/apply-crds.ts /app/
COPY --from=bundles /src/apps/operator/dist /app
USER 65532:65532
ENTRYPOINT ["/app/hsm-operator.js"]

FROM runtime AS agent
# libccid drives only the readers on its list, and learned the Pico's own USB id in 1.8.0.
# The link gives OpenSC one path on every architecture, the one in the predecessor's examples.
RUN apt-get update && apt-get install -y --no-install-recommends opensc pcscd libccid \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && sed -i \
      -e '/<key>ifdVendorID</{n;s|$|\n\t\t<string>0x2E8A</string>|}' \
      -e '/<key>ifdProductID</{n;s|$|\n\t\t<string>0x10FD</string>|}' \
      -e '/<key>ifdFriendlyName</{n;s|$|\n\t\t<string>Pol Henarejos Pico HSM</string>|}' \
      /etc/libccid_Info.plist \
 && ln -s /usr/lib/*-linux-gnu/opensc-pkcs11.so /usr/lib/ \
 && ln -s /app/hsm-token.js /usr/local/bin/hsm-token
COPY deploy/images/supervise-pcscd /usr/local/bin/
COPY --from=binding /out /app/node_modules/pkcs11js
COPY --from=bundles /src/apps/agent/dist /app
USER 65532:65532
ENTRYPOINT ["/app/hsm-agent.js"]
