/** The exported HTML page. */
import { h, render } from 'preact';

import type { MediaAnswer } from '../generated/parts';
import { embeddedSource, fromBase64 } from '../sources/embedded';
import { unpack } from '../sources/frames';
import type { Source } from '../sources/source';
import { Root } from '../views/root';
import { moduleAddress } from './module-address';

const bytesOf = (id: string) => fromBase64(document.getElementById(id)?.textContent ?? '');
const textOf = (id: string) => new TextDecoder().decode(bytesOf(id));

const element = document.getElementById('dashboard');
if (element) {
  const source: Source = embeddedSource(element.dataset.frame ?? '');
  source.media = ({ name, worker, position, first = 0 }) => {
    const series = source.parts.media?.series.findIndex(
      (s) => s.name === name && s.worker === worker,
    );
    const bytes = bytesOf(`media-${series}-${position}-${first}`);
    return bytes.length
      ? Promise.resolve(unpack(bytes) as unknown as MediaAnswer)
      : Promise.reject(new Error('it was damaged when this page was made'));
  };
  let whole: Promise<string> | undefined;
  const plotly = {
    address: moduleAddress(() => textOf('treemap')),
    whole: () => (whole ??= Promise.resolve(textOf('plotly'))),
  };
  // The static picture is for where scripts do not run.
  element.replaceChildren();
  render(h(Root, { source, plotly }), element);
}
