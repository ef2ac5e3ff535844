import { mirroringSpec, type HSMDevice } from '@hsm/api/resources/hsm-device';
import { TokenStatus } from '@hsm/protocol/agent';
import { digestData } from '@hsm/protocol/digest';
import { Summary, type Version } from '@hsm/protocol/secret';
import type { Device, Token } from '../../fleet/fleet.ts';

export const PATH = 'db';
export const DIGEST_KEY = Buffer.from('digest key');
/** Times in tests are seconds after this. */
const EPOCH = Date.UTC(2026, 6, 1);
export const at = (seconds: number) => EPOCH + seconds * 1000;

export const dataOf = (value: string) => new Map([['key', Buffer.from(value)]]);

/** `null` makes a tombstone. */
function summary(value: string | null, fields: Partial<Summary>): Summary {
  const digest = digestData(DIGEST_KEY, value === null ? new Map() : dataOf(value));
  return Summary.create({ path: PATH, deleted: value === null, digest, ...fields });
}

/** `a3` is the version that token a wrote at second 3. */
const version = (name: string): Version => ({
  writer: name.charCodeAt(0),
  clock: at(Number(name.slice(1))),
});

export const sealed = (value: string | null, name: string, ...ancestors: (string | Version)[]): Summary =>
  summary(value, {
    version: version(name),
    ancestors: ancestors.map((each) => (typeof each === 'string' ? version(each) : each)),
  });

/** Plain objects as the predecessor leaves them; with no counter, as `pkcs11-tool` does. */
export function plain(value: string | null, counter?: number, seconds?: number, source?: string): Summary {
  const labels = new Map<string, string>();
  if (counter !== undefined) labels.set('sync.version', `${counter}`);
  if (seconds !== undefined) labels.set('sync.timestamp', new Date(at(seconds)).toISOString());
  if (source) labels.set('sync.source', source);
  const metadata = { description: '', format: '', dataType: '', createdAt: '', source: '', labels };
  return summary(value, { plain: true, version: { clock: counter ?? 0, writer: 0 }, metadata });
}

export const broken = (held: Summary): Summary => ({ ...held, fault: 'It is broken' });

export const DAMAGED = { status: TokenStatus.create({ store: { damage: [{ label: 'page' }] } }) };
export const AWAY = { available: false };
export const UNSEEN = { available: false, index: undefined };

/** An approved token with this entry for `PATH`. It takes no calls unless `fields` say how. */
export function token(serial: string, held?: Summary, fields: Partial<Token> = {}): Token {
  const unexpected = () => Promise.reject(new Error('Unexpected call'));
  return {
    serial,
    node: `node-${serial}`,
    trust: 'approved',
    fingerprint: undefined,
    returnedAt: undefined,
    available: true,
    problem: undefined,
    unavailableSince: undefined,
    status: undefined,
    index: new Map(held ? [[held.path, held]] : []),
    read: unexpected,
    write: unexpected,
    reindex: unexpected,
    acceptDamage: unexpected,
    clearReturned: unexpected,
    ...fields,
  };
}

export function device(tokens: Token[], mirroring: object = {}, fields: Partial<Device> = {}): Device {
  const spec = { mirroring: mirroringSpec.parse({ policy: 'Active', ...mirroring }) };
  const resource = { spec } as HSMDevice;
  return {
    key: 'hsm/pico',
    resource,
    settled: true,
    tokens,
    gracePeriodMs: 0,
    problem: undefined,
    ...fields,
  };
}
