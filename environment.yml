# The server programs that the tests and the demo run. `npm test` and `npm run demo` install them if need be.
name: fleetstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd=3.4.16
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2.0
  - kubernetes-server=1.34.3
  - kustomize=5.8.1
  - openssl=3
  - valkey-server=9.1.0
