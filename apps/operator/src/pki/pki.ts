import { isDeepStrictEqual } from 'node:util';
import { Informer } from '@hsm/runtime/informer';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { secrets } from '@hsm/runtime/kube/kinds';
import type { Log } from '@hsm/runtime/log';
import { untilAborted } from '@hsm/runtime/pause';
import { WorkQueue, type RunResult } from '@hsm/runtime/queue';
import type { Config } from '../config.ts';
import { loadChecksumKey } from './checksum-key.ts';
import { identityIn, renewCertificates, type Identity } from './issuer.ts';

export interface Pki {
  readonly checksumKey: Buffer;
  /** The operator's current certificate, both as the agents' client and as the REST server. */
  identity(): Identity;
  onChange(listener: () => void): void;
}

/** Resolves once the operator has its keys, and keeps the certificates renewed. Every replica runs it. */
export async function startPki(
  kube: KubeClient,
  config: Config,
  log: Log,
  signal: AbortSignal,
): Promise<Pki> {
  const { namespace, tls } = config;
  const watchSecret = (name: string) =>
    new Informer(kube, secrets, log, { namespace, fieldSelector: `metadata.name=${name}` });
  const isIssuer = tls.issuer === 'operator';
  const checksumKey = Promise.withResolvers<Buffer>();
  const first = Promise.withResolvers<void>();
  const listeners: (() => void)[] = [first.resolve];
  let identity = identityIn(undefined);

  const own = watchSecret(tls.clientSecret);
  own.onChange((_key, secret) => {
    const next = identityIn(secret);
    // While the Secret is missing or half made, the last identity stays in use.
    if (Object.values(next).includes('') || isDeepStrictEqual(next, identity)) return;
    identity = next;
    for (const listener of listeners) listener();
  });

  const work = async (key: string): Promise<RunResult> => {
    if (key === 'checksum-key') return checksumKey.resolve(await loadChecksumKey(kube, config));
    return { afterMs: (await renewCertificates(kube, config, log)) - Date.now() };
  };
  const queue = new WorkQueue({
    name: 'pki',
    concurrency: 2,
    log,
    run: (key) =>
      work(key).catch((error: unknown) => {
        if (!isKubeError(error, 409)) throw error;
        return 'retry';
      }),
  });
  queue.add('checksum-key');
  const informers = [own];
  if (isIssuer) {
    informers.push(watchSecret(tls.caSecret), watchSecret(tls.serverSecret));
    for (const informer of informers) informer.onChange(() => queue.add('certificates'));
    queue.add('certificates');
  } else {
    log.info('Using a certificate that is issued elsewhere', { secret: tls.clientSecret });
  }
  await Promise.all(informers.map((informer) => informer.start(signal)));
  void queue.run(signal);
  const ready = Promise.all([checksumKey.promise, first.promise]);
  await Promise.race([ready, untilAborted(signal).then(() => signal.throwIfAborted())]);
  return {
    checksumKey: await checksumKey.promise,
    identity: () => identity,
    onChange: (listener) => void listeners.push(listener),
  };
}
