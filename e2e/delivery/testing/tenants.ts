// Each test file loads its own copy of this module, and so has a sandbox of its own.
import type { KubeClient } from '@hsm/runtime/kube/client';
import { eventually } from '@hsm/testkit/eventually';
import { type Sandbox, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import {
  ACCESS,
  createTenant,
  expectNoLeak,
  expectQuiet,
  planted,
  waitForQuiet,
} from '../../testing/tenant.ts';

export const [first, second] = [planted(), planted()];
export let sandbox: Sandbox;
export let kube: KubeClient;
export let tenant: Awaited<ReturnType<typeof createTenant>>;

/** One sandbox for the file, and for each test a new namespace with these labels. */
export function giveEachTestATenant(labels?: Record<string, string>): void {
  beforeAll(async () => {
    sandbox = await startSandbox({ device: { access: ACCESS } });
    ({ kube } = sandbox);
  });
  afterAll(() => sandbox?.stop());
  beforeEach(async () => {
    tenant = await createTenant(sandbox, labels);
  });
}

/** Goes last in a file, where the tests before it have left resources in many states. */
export function testWhatIsLeft(): void {
  describe('with everything above in place', () => {
    test('nothing is written at rest, across several rescans', async () => {
      await tenant.sync('rescanned', { password: first }, { syncInterval: 2 });
      await expectQuiet(sandbox, 5000);
    });

    test('a restart of the operator writes no Secret or status', async () => {
      const since = sandbox.audit.mark();
      await sandbox.operators[0]?.process.restart();
      await eventually(() => tenant.store('later', { password: first }));
      await tenant.sync('later', { password: first });
      await waitForQuiet(sandbox);
      const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
      const ours = writes.filter(({ objectRef }) => /^(hsm)?secrets$/.test(objectRef?.resource ?? ''));
      expect(ours.map(({ objectRef }) => objectRef?.name)).toEqual(['later', 'later']);
    });

    test('no value has leaked', () => expectNoLeak(sandbox));
  });
}
