import * as z from 'zod';
import { GROUP, VERSION, type KindDefinition } from './kind.ts';

export function customResourceDefinition(definition: KindDefinition) {
  const { kind, plural, shortNames, namespaced, description, spec, status, columns, rules } = definition;
  const schema = z.toJSONSchema(z.object({ spec, status }), {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      // zod's bounds for "any safe integer" are noise in `kubectl explain`.
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: namespaced ? 'Namespaced' : 'Cluster',
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames,
        categories: ['hsm'],
      },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            ...columns,
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: {
            openAPIV3Schema: {
              ...schema,
              description,
              // kubectl checks some manifests itself, and knows nothing of defaults.
              required: spec.meta()?.default ? undefined : schema.required,
              properties: {
                apiVersion: { type: 'string' },
                kind: { type: 'string' },
                metadata: { type: 'object' },
                ...schema.properties,
              },
              'x-kubernetes-validations': rules,
            },
          },
        },
      ],
    },
  };
}
