export * from './generated/hsm/agent/v1/agent.ts';
