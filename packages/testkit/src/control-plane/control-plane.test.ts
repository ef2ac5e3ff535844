import { existsSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { eventually } from '../eventually.ts';
import { type ControlPlane, startControlPlane } from './control-plane.ts';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane.stop());

test('audits writes, and keeps them across a restart of the API server', async () => {
  const since = plane.audit.mark();
  await plane.kubectl(['create', 'configmap', 'kept']);
  await eventually(async () =>
    expect(await plane.audit.writes({ since, user: 'admin' })).toContainEqual(
      expect.objectContaining({ verb: 'create', objectRef: expect.objectContaining({ name: 'kept' }) }),
    ),
  );

  await plane.apiServer.restart();

  expect((await plane.kubectl(['get', 'configmap', '-o', 'name'])).stdout).toBe('configmap/kept\n');
});

test('leaves no process or file when stopped', async () => {
  const pids = [plane.etcd.pid, plane.apiServer.pid, plane.controllerManager.pid];
  await plane.stop();
  for (const pid of pids) expect(() => process.kill(pid!, 0)).toThrow('ESRCH');
  expect(existsSync(plane.dir)).toBe(false);
});
