import { createReadStream, statSync } from 'node:fs';
import { createInterface } from 'node:readline';

export interface AuditEntry {
  verb: string;
  stage: string;
  requestURI: string;
  userAgent?: string;
  user: { username: string };
  objectRef?: {
    apiGroup?: string;
    resource: string;
    subresource?: string;
    namespace?: string;
    name?: string;
  };
  responseStatus?: { code: number; message?: string };
  requestReceivedTimestamp: string;
}

export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'None', users: ['system:apiserver'] }, { level: 'Metadata' }],
};

const WRITE_VERBS = new Set(['create', 'update', 'patch', 'delete', 'deletecollection']);

/** Every request that the API server has answered. */
export class AuditLog {
  readonly path: string;

  constructor(path: string) {
    this.path = path;
  }

  /** The present position, for `since`. */
  mark(): number {
    return statSync(this.path).size;
  }

  async entries({ since = 0, user }: { since?: number; user?: string } = {}): Promise<AuditEntry[]> {
    const entries: AuditEntry[] = [];
    for await (const line of createInterface({ input: createReadStream(this.path, { start: since }) })) {
      // A read can overlap the server's write, and so see part of an entry.
      if (!line.startsWith('{"kind"') || !line.endsWith('}')) continue;
      const entry = JSON.parse(line) as AuditEntry;
      if (user === undefined || entry.user.username === user) entries.push(entry);
    }
    return entries;
  }

  async writes(filter?: { since?: number; user?: string }): Promise<AuditEntry[]> {
    return (await this.entries(filter)).filter(({ verb }) => WRITE_VERBS.has(verb));
  }
}
