export default {
  roots: ['apps', 'packages', 'deploy', 'e2e'],
  testMatch: ['**/*.test.ts'],
  // These need real kubelets: `npm run test:cluster`.
  testPathIgnorePatterns: ['/node_modules/', '<rootDir>/e2e/cluster/'],
  testEnvironment: './scripts/jest-environment.ts',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2024' } }] },
  // Only a bound on hangs. Speed is measured by `npm run bench`.
  testTimeout: 180_000,
  maxWorkers: 2,
};
