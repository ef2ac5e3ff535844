import type { KeySelection } from '@hsm/api/resources/delivery-fields';

/** The selected values under their new names, and the required keys that `values` lacks. */
export function selectKeys(values: ReadonlyMap<string, Buffer>, selection: KeySelection) {
  const selected = new Map<string, Buffer>();
  const missing: string[] = [];
  for (const { key, as = key, optional } of selection) {
    const value = values.get(key);
    if (value) selected.set(as, value);
    else if (!optional) missing.push(key);
  }
  return { selected, missing };
}
