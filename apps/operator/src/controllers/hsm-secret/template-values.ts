import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { TargetStore } from '../../delivery/target-store.ts';
import { valuesOf } from '../../delivery/target.ts';
import { verdict, type Verdict } from '../../delivery/verdict.ts';

export function referencedConfigMaps({ spec }: HSMSecret): string[] {
  return [...new Set(spec.templateValues?.flatMap(({ configMapKeyRef }) => configMapKeyRef?.name ?? []))];
}

export async function readTemplateValues(
  configMaps: TargetStore,
  resource: HSMSecret,
): Promise<Map<string, Buffer> | Verdict> {
  const { namespace } = resource.metadata;
  const read = async (name: string) => {
    const object = await configMaps.read({ namespace, name }, { awaited: true });
    return [name, object && valuesOf('ConfigMap', object)] as const;
  };
  const sources = new Map(await Promise.all(referencedConfigMaps(resource).map(read)));

  const values = new Map<string, Buffer>();
  for (const { name, value = '', configMapKeyRef: ref } of resource.spec.templateValues ?? []) {
    const found = ref ? sources.get(ref.name)?.get(ref.key) : Buffer.from(value);
    if (!found) {
      return verdict(
        'TemplateError',
        `The template value ${name} needs the key ${ref?.key} of ConfigMap ${ref?.name}, which is missing. Create it.`,
      );
    }
    values.set(name, found);
  }
  return values;
}
