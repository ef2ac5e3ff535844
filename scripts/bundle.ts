// Bundles an app's entry points into its dist/ folder. usage: bundle.ts [--service] NAME=SOURCE...
import { chmodSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { parseArgs } from 'node:util';
import { build, type Plugin } from 'esbuild';

const CLIENT_NODE = '@kubernetes/client-node';

/** Leaves out work that would slow the start of every command. */
const quickStart: Plugin = {
  name: 'quick-start',
  setup(bundler) {
    const namespace = 'expression';
    bundler.onLoad({ filter: /^/, namespace }, ({ path }) => ({ contents: `module.exports = ${path}` }));
    bundler.onResolve({ filter: /^/ }, ({ path, importer, kind, resolveDir }) => {
      // An import runs every lazy getter of a built-in module, which loads `fetch` and opens stdin.
      if (isBuiltin(path))
        return { path: `process.getBuiltinModule('${path.replace('node:', '')}')`, namespace };
      // Of client-node we run only `KubeConfig`, and none of its generated clients or their transport.
      if (path === CLIENT_NODE) return bundler.resolve(`${path}/dist/config.js`, { kind, resolveDir });
      const isUnused = importer.includes(CLIENT_NODE) && (path === 'undici' || path.startsWith('./gen/'));
      return isUnused ? { path: '{}', namespace } : undefined;
    });
  },
};

const { values, positionals } = parseArgs({
  options: { service: { type: 'boolean' } },
  allowPositionals: true,
});
const entryPoints = positionals.map((argument) => {
  const [out = '', source = ''] = argument.split('=');
  return { out, in: source };
});
// Left to itself, V8 grows its heap by some 80 MiB in a burst of work, and keeps that for minutes.
const interpreter = values.service ? '-S node --max-semi-space-size=8 --heap-growing-percent=30' : 'node';

await build({
  entryPoints,
  outdir: 'dist',
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node24',
  minifyWhitespace: true,
  minifySyntax: true,
  // A native addon cannot be bundled, and the other two are optional speed-ups for `ws`.
  external: ['pkcs11js', 'bufferutil', 'utf-8-validate'],
  plugins: [quickStart],
  banner: {
    js: [
      `#!/usr/bin/env ${interpreter}`,
      "import { createRequire as createBundleRequire } from 'node:module';",
      'const require = createBundleRequire(import.meta.url);',
    ].join('\n'),
  },
  logLevel: 'warning',
});
for (const { out } of entryPoints) chmodSync(`dist/${out}.js`, 0o755);
