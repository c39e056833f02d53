// Bundles the hosts into the Python package, and JupyterLab's entry point for its own builder.
import { rmSync } from 'node:fs';

import { build } from 'esbuild';

const outdir = '../dash_ext/static';
const common = { bundle: true, minify: true, target: 'es2022', logLevel: 'warning' };

for (const folder of [outdir, 'lib']) rmSync(folder, { recursive: true, force: true });
await Promise.all([
  build({ ...common, outdir, format: 'esm', entryPoints: { widget: 'src/hosts/widget.ts' } }),
  build({ ...common, outdir, format: 'iife', entryPoints: { page: 'src/hosts/page.ts', standalone: 'src/hosts/standalone.ts' } }),
  build({ ...common, outdir, entryPoints: { dashboard: 'style/index.css' } }),
  build({
    ...common,
    outdir,
    format: 'esm',
    entryPoints: { treemap: 'src/charts/plotly-treemap.ts', sweep: 'src/charts/plotly-sweep.ts' },
    define: { global: 'globalThis' },
    // plotly asks for a map library's styles, which we do not need.
    loader: { '.css': 'empty' },
  }),
  build({
    ...common,
    minify: false,
    format: 'esm',
    outfile: 'lib/index.js',
    entryPoints: ['src/hosts/lab/index.ts'],
    external: ['@jupyterlab/*', '@lumino/*'],
  }),
  build({ ...common, outfile: 'lib/index.css', entryPoints: ['style/index.css'] }),
]);
