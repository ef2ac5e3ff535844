// Bundles an app's entry points into its dist/ folder. usage: bundle.ts [--service] NAME=SOURCE...
import { chmodSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { build, type Plugin } from 'esbuild';

/** Modules whose loading would take a fifth of a short command's time, and what stands in for each. */
const STAND_INS: Record<string, string> = {
  // An import runs every lazy getter of a built-in module. Those of these two load `fetch` and open stdin.
  http: "process.getBuiltinModule('http')",
  process: 'process',
  // Only client-node's own transport calls it, and `@hsm/runtime/kube/transport` replaces that.
  undici: '{}',
};

const standIns: Plugin = {
  name: 'stand-ins',
  setup(bundler) {
    const filter = new RegExp(`^(node:)?(${Object.keys(STAND_INS).join('|')})$`);
    const namespace = 'stand-in';
    bundler.onResolve({ filter }, ({ path }) => ({ path: path.replace('node:', ''), namespace }));
    bundler.onLoad({ filter, namespace }, ({ path }) => ({
      contents: `module.exports = ${STAND_INS[path]}`,
    }));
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
const interpreter = values.service ? '-S node --max-semi-space-size=4 --heap-growing-percent=30' : 'node';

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
  plugins: [standIns],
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
