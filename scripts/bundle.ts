// Bundles an app's entry points into its dist/ folder. usage: bundle.ts NAME=SOURCE...
import { build } from 'esbuild';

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
  banner: {
    js: [
      '#!/usr/bin/env node',
      "import { createRequire as createBundleRequire } from 'node:module';",
      'const require = createBundleRequire(import.meta.url);',
    ].join('\n'),
  },
  logLevel: 'warning',
});
