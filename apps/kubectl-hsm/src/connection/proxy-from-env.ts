import { BlockList, isIP } from 'node:net';

const NEVER_PROXIED = ['127.0.0.0/8', '::1'];

/** The proxy that kubectl would use for a cluster that has no `proxy-url`. */
export function proxyFromEnv(server: URL, env = process.env): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  if (!proxy || server.hostname === 'localhost') return undefined;
  const exceptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  if ([...NEVER_PROXIED, ...exceptions].some((each) => covers(each.trim(), server))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

/** An exception is `*`, an address range, or an address or domain with an optional port. */
function covers(exception: string, { hostname, port }: URL): boolean {
  if (exception === '*') return true;
  const wanted = isIP(exception) ? exception : exception.replace(new RegExp(`:${port || 443}$`), '');
  const host = withoutBrackets(hostname);
  if (isIP(host)) return isInRange(host, withoutBrackets(wanted));
  const domain = wanted.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isInRange(address: string, range: string): boolean {
  const [family, allBits] = isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [, network = '', bits = allBits] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(bits) > allBits) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}

const withoutBrackets = (host: string) => host.replace(/^\[(.*)\]$/, '$1');
