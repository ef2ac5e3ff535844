import base from '../../jest.config.js';

export default {
  ...base,
  rootDir: '../..',
  roots: ['e2e/cluster'],
  // A partition needs a way to cut a node off.
  testPathIgnorePatterns: process.env.HSM_TEST_NODE_LINK ? [] : ['partition'],
  testTimeout: 600_000,
  maxWorkers: 1,
  verbose: true,
};
