/** The DNS names in the two certificates of the operator-agent link. Each side insists on the other's. */
export const AGENT_IDENTITY = 'agent.hsm.j5t.io';
export const OPERATOR_IDENTITY = 'operator.hsm.j5t.io';
