/** The virtual resource and verb, in group `hsm.j5t.io`, that RBAC must allow for each right. */
export const RIGHTS = {
  list: { resource: 'storedsecrets', verb: 'list' },
  read: { resource: 'storedsecrets', verb: 'get' },
  create: { resource: 'storedsecrets', verb: 'create' },
  update: { resource: 'storedsecrets', verb: 'update' },
  delete: { resource: 'storedsecrets', verb: 'delete' },
  backup: { resource: 'backups', verb: 'get' },
  restore: { resource: 'backups', verb: 'create' },
  viewTokens: { resource: 'tokens', verb: 'list' },
  manageTokens: { resource: 'tokens', verb: 'update' },
  managePins: { resource: 'pins', verb: 'update' },
} as const;

export type Right = keyof typeof RIGHTS;

export const ALL_RIGHTS = Object.keys(RIGHTS) as Right[];

/** A token minted for this audience works for the REST API and nowhere else. */
export const TOKEN_AUDIENCE = 'hsm.j5t.io';
