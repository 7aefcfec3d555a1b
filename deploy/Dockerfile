# From the repository's root: docker build --file deploy/Dockerfile --tag fleetstep .

# The versions that the tests run with, as environment.yml has them.
FROM mambaorg/micromamba:2 AS programs
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge kubernetes-helm=4.2.0 kustomize=5.8.1

FROM node:26-slim AS build
WORKDIR /source
COPY . .
RUN npm ci --no-audit --no-fund && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates git tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=programs /tmp/programs/bin/helm /tmp/programs/bin/kustomize /usr/local/bin/
WORKDIR /opt/fleetstep
COPY --from=build /source/package.json /source/LICENSE ./
COPY --from=build /source/node_modules node_modules
COPY --from=build /source/presets presets
COPY --from=build /source/dist dist
RUN chmod +x dist/apps/cli/src/main.js && ln -s /opt/fleetstep/dist/apps/cli/src/main.js /usr/local/bin/fleetstep

# The user "node", by number, so that Kubernetes can tell that it is not root. It writes only under /tmp.
USER 1000:1000
ENV FLEETSTEP_DATA=/tmp/fleetstep
EXPOSE 7440
ENTRYPOINT ["tini", "--", "fleetstep"]
CMD ["--help"]
