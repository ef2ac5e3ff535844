import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Pod } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { expect } from '@jest/globals';
import { kube, kubectl, leader, PATIENCE, runPod } from './cluster.ts';
import { operatorImage } from './values.ts';

/** Runs one of the scripts in probes/ where network policies let the operator go. Its input is JSON. */
export async function inOperatorPod(probe: 'call-agent' | 'get-status', input: object): Promise<string> {
  const script = await readFile(join(import.meta.dirname, 'probes', `${probe}.ts`), 'utf8');
  const node = ['node', '--input-type=module-typescript', '--eval', script];
  const pod = (await leader()).metadata.name;
  return (await kubectl(['exec', '-i', pod, '--', ...node], { input: JSON.stringify(input) })).stdout.trim();
}

/** OpenSC says "no readers" whether or not pcscd let it in, so this reads its trace. */
export async function expectPcscdToAnswer(pod: string, container = 'agent'): Promise<void> {
  await eventually(async () => {
    const trace = ['env', 'OPENSC_DEBUG=3', 'opensc-tool', '--list-readers'];
    const { stderr } = await kubectl(['exec', pod, '-c', container, '--', ...trace], { allowFailure: true });
    // SCARD_E_NO_READERS_AVAILABLE comes only after a context has been granted.
    expect(stderr).toMatch(/SCardListReaders failed: 0x8010002e|Establish PC\/SC context[^]*No readers/i);
    expect(stderr).not.toContain('SCardEstablishContext failed');
  });
}

/** Sends an operator SIGKILL, which it could not get from inside its own pod, so that it releases nothing. */
export async function crash({ metadata, spec }: Pod): Promise<void> {
  const script = 'kill -s KILL "$(grep -lzx "POD_NAME=$0" /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3)"';
  const container = { image: operatorImage.reference, command: ['sh', '-c', script, metadata.name] };
  const securityContext = { runAsUser: 65_532, runAsGroup: 65_532 };
  await runPod('crash', container, { hostPID: true, nodeName: spec?.nodeName, securityContext });
}

/** Read from inside, where no network policy stands in the way. */
export async function metricsOf({ metadata }: Pod): Promise<string> {
  const port = metadata.labels?.['app.kubernetes.io/component'] === 'agent' ? 8093 : 8080;
  const script = `console.log(await (await fetch('http://127.0.0.1:${port}/metrics')).text())`;
  return (await kubectl(['exec', metadata.name, '--', 'node', '--eval', script])).stdout;
}

interface Summary {
  pods: { podRef: { uid: string }; memory?: { time: string; workingSetBytes: number } }[];
}

/** The working set of the whole pod in MiB, as `kubectl top` would show it, from the kubelet's next sample. */
export async function memoryOf({ metadata, spec }: Pod): Promise<number> {
  const since = Date.now();
  return eventually(async () => {
    const summary = await kube.request<Summary>('GET', `/api/v1/nodes/${spec?.nodeName}/proxy/stats/summary`);
    const memory = summary.pods.find(({ podRef }) => podRef.uid === metadata.uid)?.memory;
    return (
      memory !== undefined && Date.parse(memory.time) > since && Math.round(memory.workingSetBytes / 2 ** 20)
    );
  }, PATIENCE);
}
