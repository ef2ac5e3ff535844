/** Whether `NAME` or `NAMESPACE/NAME` stands for this HSMDevice. No name stands for any. */
export function namesDevice(
  wanted: string | undefined,
  { metadata: { namespace, name } }: { metadata: { namespace?: string; name: string } },
): boolean {
  return !wanted || wanted === name || wanted === `${namespace}/${name}`;
}
