export * from './generated/hsm/secret/v1/secret.ts';
