// Writes docs/openapi.json from the routes' own schemas.
import { writeFile } from 'node:fs/promises';
import swagger from '@fastify/swagger';
import { errorBody } from '@hsm/api/rest/secret-schemas';
import Fastify from 'fastify';
import {
  jsonSchemaTransform,
  jsonSchemaTransformObject,
  serializerCompiler,
  validatorCompiler,
} from 'fastify-type-provider-zod';
import * as z from 'zod';
import { requestSchema } from './route-schema.ts';
import { allRoutes, API_PREFIX } from './routes/all.ts';

const failure = z.object({ success: z.literal(false), error: errorBody }).meta({ id: 'Failure' });

const app = Fastify().setValidatorCompiler(validatorCompiler).setSerializerCompiler(serializerCompiler);
await app.register(swagger, {
  openapi: {
    openapi: '3.1.0',
    info: { title: 'hsm-secrets-operator', version: 'v1' },
    components: {
      securitySchemes: { kubernetes: { type: 'http', scheme: 'bearer', description: 'A Kubernetes token.' } },
    },
  },
  transform: jsonSchemaTransform,
  transformObject: jsonSchemaTransformObject,
});

for (const route of allRoutes) {
  const envelope = z.object({ success: z.literal(true), message: z.string(), data: route.response });
  const schema = {
    operationId: route.name,
    summary: route.summary,
    security: route.open ? [] : [{ kubernetes: [] }],
    ...requestSchema(route),
    response: { '2XX': route.bare ? route.response : envelope, default: failure },
  };
  app.route({ method: route.method, url: API_PREFIX + route.url, schema, handler: () => undefined });
}

await app.ready();
const file = new URL('../../../../docs/openapi.json', import.meta.url);
await writeFile(file, `${JSON.stringify(app.swagger(), null, 2)}\n`);
