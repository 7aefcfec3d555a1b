import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findFreePort, createCertificate, startProcess, createTemporaryDirectory, waitFor } from '#sandbox';

/** As docs/redis.md gives them. */
const RULES = '~fleetstep:* &fleetstep:* +@all -@dangerous +info';
const PASSWORD = 'p@ss/word+1';

/** A master, two replicas and three sentinels. All speak only TLS, want a client certificate, and have ACL users. */
export async function startSentinelGroup() {
  const { path } = createTemporaryDirectory('sentinel');
  const tls = await createCertificate();
  const [cert, key] = [join(path, 'cert'), join(path, 'key')];
  await Promise.all([writeFile(cert, tls.cert), writeFile(key, tls.key)]);
  const ports = await Promise.all(Array.from({ length: 6 }, findFreePort));
  const [first] = ports;

  async function start(port, lines, ...flags) {
    const file = join(path, `${port}.conf`);
    const common = [
      `bind 127.0.0.1\nport 0\ntls-port ${port}\ndir ${path}\ntls-replication yes`,
      `tls-cert-file ${cert}\ntls-key-file ${key}\ntls-ca-cert-file ${cert}\nrequirepass root`,
    ];
    await writeFile(file, [...common, ...lines].join('\n'));
    const server = startProcess('valkey-server', [file, ...flags]);
    const admin = new Redis({
      port,
      host: '127.0.0.1',
      password: 'root',
      tls: { ...tls, ca: tls.cert },
      maxRetriesPerRequest: null,
    });
    await admin.on('error', () => {}).ping();
    return { ...server, port, admin };
  }
  const servers = await Promise.all(
    ports
      .slice(0, 3)
      .map((port) =>
        start(port, [
          `masterauth root\nsave ""\ndbfilename ${port}.rdb\nrepl-diskless-sync-delay 0`,
          `user fleet on >${PASSWORD} ${RULES}\nuser reader on >reader ~* &* +@read +@connection +info`,
          port === first ? '' : `replicaof 127.0.0.1 ${first}`,
        ]),
      ),
  );
  await waitFor(
    'the replicas',
    async () => (await servers[0].admin.info()).match(/state=online/g)?.length === 2,
  );
  const watch = [
    `monitor main 127.0.0.1 ${first} 2`,
    'auth-pass main root',
    'down-after-milliseconds main 1500',
    'failover-timeout main 3000',
  ];
  const sentinels = await Promise.all(
    ports.slice(3).map((port) =>
      start(
        port,
        watch.map((line) => `sentinel ${line}`),
        '--sentinel',
      ),
    ),
  );
  for (const { admin } of sentinels)
    await waitFor('the sentinels to meet', async () => (await admin.info()).includes('slaves=2,sentinels=3'));

  const files = `ca=${cert}&cert=${cert}&key=${key}`;
  const hosts = sentinels.map(({ port }) => `127.0.0.1:${port}`).join();
  return {
    url: `rediss+sentinel://fleet:${encodeURIComponent(PASSWORD)}@${hosts}/main?${files}&sentinelPassword=root`,
    files,
    servers,
    async master() {
      const [, port] = await sentinels[0].admin.call('SENTINEL', 'get-master-addr-by-name', 'main');
      return servers.find((server) => server.port === Number(port));
    },
    async stop() {
      for (const { admin } of [...servers, ...sentinels]) admin.disconnect();
      await Promise.all([...servers, ...sentinels].map((each) => each.stop()));
    },
  };
}
