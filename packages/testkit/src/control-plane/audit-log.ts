import { createReadStream, statSync } from 'node:fs';

export interface AuditEntry {
  verb: string;
  requestURI: string;
  user: { username: string };
  objectRef?: {
    resource: string;
    subresource?: string;
    namespace?: string;
    name?: string;
  };
  responseStatus?: { code: number; message?: string };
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
    // A mark or a read can overlap the server's write, so the first and last lines may be parts of entries.
    let unfinished = '';
    for await (const chunk of createReadStream(this.path, { start: since, encoding: 'utf8' })) {
      const lines = (unfinished + chunk).split('\n');
      unfinished = lines.pop() ?? '';
      for (const line of lines.filter((each) => each.startsWith('{"kind":"Event"'))) {
        const entry = JSON.parse(line) as AuditEntry;
        if (user === undefined || entry.user.username === user) entries.push(entry);
      }
    }
    return entries;
  }

  async writes(filter?: { since?: number; user?: string }): Promise<AuditEntry[]> {
    return (await this.entries(filter)).filter(({ verb }) => WRITE_VERBS.has(verb));
  }
}
