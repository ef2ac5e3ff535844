// Checks the direction of imports between workspaces, and that each import is a declared dependency.
import { globSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import path from 'node:path';

interface Manifest {
  name: string;
  dependencies?: Record<string, string>;
  devDependencies?: Record<string, string>;
}

const LIBRARIES = ['@hsm/api', '@hsm/protocol', '@hsm/runtime'];
const mayImport: Record<string, string[]> = {
  'packages/api': [],
  'packages/protocol': [],
  'packages/runtime': [],
  'packages/terminal': ['@hsm/api'],
  'packages/testkit': LIBRARIES,
  'apps/agent': [...LIBRARIES, '@hsm/terminal'],
  'apps/operator': LIBRARIES,
  'apps/kubectl-hsm': ['@hsm/api', '@hsm/runtime', '@hsm/terminal'],
  'apps/console': ['@hsm/api'],
  deploy: [...LIBRARIES, '@hsm/testkit'],
  e2e: [...LIBRARIES, '@hsm/testkit'],
};
const BROWSER_CODE = /^(packages\/api|apps\/console)\/src\//;
const TEST_CODE = /\.test\.ts$|\/testing\//;
const IMPORT = /^(?:(?:import|export)\s[^;'"]*?from|import) '([^']+)';$/gm;

const readManifest = (folder: string) =>
  JSON.parse(readFileSync(`${folder}/package.json`, 'utf8')) as Manifest;
const devTools = readManifest('.').devDependencies ?? {};

function faultOf(workspace: string, manifest: Manifest, file: string, specifier: string): string | undefined {
  const isTest = TEST_CODE.test(file);
  if (specifier.startsWith('.')) {
    const target = path.join(path.dirname(file), specifier);
    if (!target.startsWith(`${workspace}/`)) return 'leaves its workspace';
    return !isTest && TEST_CODE.test(target) ? 'is test code' : undefined;
  }
  if (isBuiltin(specifier))
    return !isTest && BROWSER_CODE.test(file) ? 'does not exist in a browser' : undefined;
  const name = specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/');
  if (name.startsWith('@hsm/')) {
    const allowed = [...(mayImport[workspace] ?? []), ...(isTest ? ['@hsm/testkit'] : [])];
    return allowed.includes(name) ? undefined : 'goes against the import direction';
  }
  const isDeclared = name in (manifest.dependencies ?? {}) || name in devTools;
  return isDeclared ? undefined : `is not a dependency of ${manifest.name}`;
}

for (const workspace of Object.keys(mayImport)) {
  const manifest = readManifest(workspace);
  for (const file of globSync(`${workspace}/**/*.{ts,tsx}`, { exclude: ['**/node_modules', '**/dist'] })) {
    for (const [, specifier = ''] of readFileSync(file, 'utf8').matchAll(IMPORT)) {
      const fault = faultOf(workspace, manifest, file, specifier);
      if (!fault) continue;
      console.error(`${file}: '${specifier}' ${fault}`);
      process.exitCode = 1;
    }
  }
}
