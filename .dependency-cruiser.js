/** What each lib and app may import of the others. Data flows from the top of this list to the bottom. */
const MAY_IMPORT = {
  'libs/model': [],
  'libs/versions': ['model'],
  'libs/objects': ['model'],
  'libs/scheduler': ['model'],
  'libs/planner': ['model', 'versions', 'scheduler'],
  'libs/presentation': ['model'],
  'libs/runtime': ['model'],
  'libs/http': ['model'],
  'libs/kube': ['model', 'objects', 'runtime'],
  'libs/store': ['model'],
  'libs/client': ['model'],
  'libs/sources': ['model', 'versions', 'objects', 'http', 'runtime', 'store'],
  'libs/releases': ['model', 'versions', 'objects', 'runtime'],
  'libs/checks': ['model', 'objects', 'kube', 'http'],
  'libs/apply': ['model', 'versions', 'objects', 'kube'],
  'libs/drivers': ['model', 'versions', 'objects', 'kube', 'apply', 'runtime'],
  'libs/rollouts': ['model', 'versions', 'planner', 'scheduler', 'store'],
  'libs/engine': [
    'model',
    'versions',
    'objects',
    'scheduler',
    'planner',
    'runtime',
    'http',
    'kube',
    'store',
    'sources',
    'releases',
    'checks',
    'drivers',
    'rollouts',
  ],
  'libs/services': [
    'model',
    'versions',
    'objects',
    'http',
    'checks',
    'planner',
    'scheduler',
    'store',
    'rollouts',
  ],
  'libs/notifications': ['model', 'http', 'runtime', 'store', 'services'],
  'libs/chat': ['model', 'presentation', 'http', 'store', 'services', 'notifications'],
  'libs/sandbox': ['model'],
  'apps/worker': ['model', 'runtime', 'kube', 'sources', 'releases', 'drivers', 'store', 'engine'],
  'apps/hub': ['model', 'runtime', 'store', 'services', 'notifications', 'chat', 'worker'],
  'apps/web': ['model', 'client', 'presentation'],
  'apps/cli': ['model', 'presentation', 'versions', 'objects', 'kube', 'client', 'sandbox', 'hub', 'worker'],
};

const PURE = '^libs/(model|versions|objects|planner|scheduler|presentation)/';

const rule = (name, from, to) => ({ name, severity: 'error', from, to });

export default {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([folder, others]) =>
      rule(
        `layer-of-${folder}`,
        { path: `^${folder}/` },
        {
          path: '^(apps|libs|test)/',
          pathNot: [`^${folder}/`, ...others.map((name) => `^(apps|libs)/${name}/`)],
        },
      ),
    ),
    rule('listed-in-the-layers', { pathNot: `^(${Object.keys(MAY_IMPORT).join('|')})/` }, {}),
    rule(
      'through-entry-points',
      { path: '^((?:apps|libs)/[^/]+)/' },
      { path: '^(apps|libs)/', pathNot: '^$1/', dependencyTypesNot: ['aliased-subpath-import'] },
    ),
    rule('no-cycles', {}, { circular: true }),
    rule('resolvable', {}, { couldNotResolve: true }),
    rule(
      'shipped-dependencies-only',
      // The dashboard is bundled with what it imports.
      { pathNot: '^apps/web/' },
      { dependencyTypes: ['npm-dev', 'npm-no-pkg'], dependencyTypesNot: ['type-only', 'npm'] },
    ),
    rule(
      'pure-libs-do-no-io',
      // That file takes only the tests of an address's form from node:net.
      { path: PURE, pathNot: '^libs/objects/src/crd/schema-constraints.ts$' },
      { path: '^(node:)?(fs|net|tls|dns|http|https|http2|child_process)(/|$)|node_modules/undici/' },
    ),
    rule('nest-only-in-apps', { path: '^libs/' }, { path: 'node_modules/@nestjs/' }),
    rule('redis-only-in-the-store', { pathNot: '^libs/store/' }, { path: 'node_modules/(ioredis|bullmq)/' }),
    rule('engine-sees-no-single-driver', { path: '^libs/engine/' }, { path: '^libs/drivers/src/[^/]+/' }),
  ],
  options: {
    exclude: '^(apps|libs)/[^/]+/test/',
    doNotFollow: 'node_modules',
    tsPreCompilationDeps: true,
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['source', 'import', 'node', 'default', 'types'],
    },
  },
};
