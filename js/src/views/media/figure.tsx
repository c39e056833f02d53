/**
 * A logged plotly figure. It is drawn in a sandboxed frame that has no origin and no network,
 * since a figure can hold links, markup, and the addresses of images and maps.
 */
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';

import { useHost } from '../host';
import { Notice } from '../pieces';

const POLICY =
  "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; " +
  'img-src data: blob:; worker-src blob:';

const PAGE = `<!doctype html>
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<style>html, body, #plot { height: 100%; margin: 0; background: #fff } a { pointer-events: none }</style>
<div id="plot"></div>
<script>
  addEventListener('click', (event) => event.target.closest('a') && event.preventDefault(), true);
  addEventListener('message', async ({ source, data: { code, figure } }) => {
    if (source !== parent) return;
    try {
      if (!window.Plotly) (0, eval)(code);
      const { data, layout = {}, frames } = JSON.parse(figure);
      const margin = { t: layout.title?.text ? 44 : 24, r: 16, b: 40, l: 48, ...layout.margin };
      Object.assign(layout, { margin, width: undefined, height: undefined, uirevision: 'kept' });
      const config = { responsive: true, displayModeBar: false };
      await Plotly.react('plot', { data, layout, frames, config });
    } catch (error) {
      document.getElementById('plot').textContent = 'This figure cannot be drawn: ' + error;
    }
  });
</script>`;

export function Figure({ figure, title }: { figure: string; title: string }): JSX.Element {
  const { plotly } = useHost();
  const frame = useRef<HTMLIFrameElement>(null);
  // A frame loads again whenever it is moved in the page, as Jupyter moves outputs.
  const [loads, setLoads] = useState(0);
  const [error, setError] = useState<string>();
  useEffect(() => {
    if (!loads) return;
    plotly.whole().then(
      (code) => frame.current?.contentWindow?.postMessage({ code, figure }, '*'),
      ({ message }: Error) => setError(`plotly could not be loaded: ${message}`),
    );
  }, [plotly, loads, figure]);
  return error ? (
    <Notice text={error} />
  ) : (
    <iframe
      ref={frame}
      title={title}
      sandbox="allow-scripts"
      srcdoc={PAGE}
      onLoad={() => setLoads((count) => count + 1)}
    />
  );
}
