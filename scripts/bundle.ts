// Bundles an app's entry points into its dist/ folder. usage: bundle.ts NAME=SOURCE...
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

await build({
  entryPoints: process.argv.slice(2).map((argument) => {
    const [out = '', source = ''] = argument.split('=');
    return { out, in: source };
  }),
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
      '#!/usr/bin/env node',
      "import { createRequire as createBundleRequire } from 'node:module';",
      'const require = createBundleRequire(import.meta.url);',
    ].join('\n'),
  },
  logLevel: 'warning',
});
