import { secretNameOf, storedPathOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { HSMSecretSpec } from '@hsm/api/resources/hsm-secret-spec';
import { GROUP } from '@hsm/api/resources/kind';
import type { Metadata } from '@hsm/protocol/secret';
import { identifyingLabels } from '../../delivery/ownership.ts';
import type { Desired } from '../../delivery/plan.ts';
import { selectKeys } from '../../delivery/select-keys.ts';
import { namesIn, parseTemplate, TemplateError, templateRenderer } from '../../delivery/template.ts';
import { isVerdict, listed, verdict, type Verdict } from '../../delivery/verdict.ts';
import { isLabel, problemWith } from './validate.ts';

export interface Rendered {
  readonly secret: Desired;
  readonly configMaps: readonly Desired[];
}

type Values = ReadonlyMap<string, Buffer>;

/** Everything that a resource wants written. The same inputs always give the same result. */
export function render(
  resource: HSMSecret,
  stored: { readonly data: Values; readonly metadata: Metadata },
  templateValues: Values,
): Rendered | Verdict {
  const { spec } = resource;
  const path = storedPathOf(resource);
  const data = renderData(spec, path, stored.data, templateValues);
  if (isVerdict(data)) return data;

  const isWhole = spec.creationPolicy !== 'Merge';
  const secret: Desired = {
    kind: 'Secret',
    name: secretNameOf(resource),
    data,
    labels: isWhole
      ? { ...storedLabels(stored.metadata), ...spec.secretLabels, ...identifyingLabels(path) }
      : { ...spec.secretLabels },
    annotations: { ...(isWhole && storedAnnotations(stored.metadata)), ...spec.secretAnnotations },
    whole: isWhole ? { type: spec.secretType || 'Opaque', immutable: spec.immutable } : undefined,
  };

  const configMaps: Desired[] = [];
  for (const [name, entries] of Map.groupBy(spec.configMaps ?? [], (entry) => entry.name)) {
    const selection = entries.map(({ key, from = key }) => ({ key: from, as: key, optional: false }));
    const { selected, missing } = selectKeys(stored.data, selection);
    if (missing.length > 0) return keysNotFound(path, missing, `ConfigMap ${name}`);
    configMaps.push({ kind: 'ConfigMap', name, data: selected, labels: {}, annotations: {} });
  }

  const problem = [secret, ...configMaps].map(problemWith).find(Boolean);
  return problem ? verdict('InvalidSecret', problem) : { secret, configMaps };
}

function renderData(
  spec: HSMSecretSpec,
  path: string,
  stored: Values,
  templateValues: Values,
): Values | Verdict {
  const { selected, missing } = selectKeys(stored, spec.keys ?? []);
  if (missing.length > 0) return keysNotFound(path, missing, 'spec.keys');

  const values = spec.template ? new Map([...stored, ...templateValues]) : stored;
  const renderTemplate = templateRenderer((name) => values.get(name) ?? Buffer.of());
  for (const [key, source] of Object.entries(spec.template ?? {})) {
    try {
      const template = parseTemplate(source);
      const absent = namesIn(template).filter((name) => !values.has(name));
      // As in the Go templates of Helm and External Secrets.
      const dotted = absent.find((name) => name.startsWith('.') && values.has(name.slice(1)));
      if (dotted) throw new TemplateError(`write {{ ${dotted.slice(1)} }}, with no dot before the key`);
      if (absent.length > 0) return keysNotFound(path, absent, `the template of ${key}`);
      selected.set(key, renderTemplate(template));
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      return verdict('TemplateError', `The template of ${key} cannot be rendered: ${error.message}.`);
    }
  }

  const data = spec.keys || spec.template ? selected : stored;
  if (data.size > 0) return data;
  return verdict('KeyNotFound', `The secret at ${path} has none of the keys to deliver. Store at least one.`);
}

function keysNotFound(path: string, keys: readonly string[], user: string): Verdict {
  return verdict(
    'KeyNotFound',
    `The secret at ${path} has no key ${listed([...new Set(keys)])}, which ${user} needs. Store it, or change the spec.`,
  );
}

function storedLabels({ labels }: Metadata): Record<string, string> {
  return Object.fromEntries(labels.entries().filter(isLabel));
}

function storedAnnotations({ description, format, dataType, source, createdAt }: Metadata) {
  const fields = { description, format, 'data-type': dataType, source, 'created-at': createdAt };
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, value]) => (value ? [[`${GROUP}/${name}`, value]] : [])),
  );
}

/** For each key of the Secret, the stored keys that it is made from. Unset when every stored key is copied. */
export function keySources({
  keys,
  template,
  templateValues,
}: HSMSecretSpec): Map<string, string[]> | undefined {
  if (!keys && !template) return undefined;
  const isStored = (name: string) => !templateValues?.some((value) => value.name === name);
  const usedBy = (source: string) => {
    try {
      return namesIn(parseTemplate(source)).filter(isStored);
    } catch {
      return [];
    }
  };
  return new Map([
    ...(keys ?? []).map(({ key, as = key }): [string, string[]] => [as, [key]]),
    ...Object.entries(template ?? {}).map(([key, source]): [string, string[]] => [key, usedBy(source)]),
  ]);
}

/** The stored keys that the Secret is made from. Unset when that is all of them. */
export function selectedKeys(spec: HSMSecretSpec): string[] | undefined {
  const sources = keySources(spec);
  return sources && [...new Set([...sources.values()].flat())].toSorted();
}
