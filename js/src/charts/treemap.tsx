import type { JSX } from 'preact';
import { useEffect } from 'preact/hooks';

import { PALETTE } from './colours';
import { asText, type PlotlyCode, usePlotly } from './use-plotly';

export interface Tile {
  id: string;
  parent: string;
  label: string;
  value: number;
  /** Shown under the label. */
  amount: string;
  /** Shown on hover. */
  detail: string;
}

export function Treemap(props: { tiles: Tile[]; plotly: PlotlyCode }): JSX.Element {
  const { tiles } = props;
  const { element, plotly, error, width } = usePlotly(props.plotly, 'treemap');

  useEffect(() => {
    const target = element.current;
    if (!target || !plotly || !width) return;
    const trace = {
      type: 'treemap',
      ids: tiles.map((tile) => tile.id),
      parents: tiles.map((tile) => tile.parent),
      labels: tiles.map((tile) => asText(tile.label)),
      values: tiles.map((tile) => tile.value),
      text: tiles.map((tile) => tile.amount),
      hovertext: tiles.map((tile) => asText(tile.detail)),
      hoverinfo: 'text',
      textinfo: 'label+text',
      branchvalues: 'total',
      maxdepth: 4,
      textfont: { color: '#111' },
      root: { color: 'rgb(190, 195, 201)' },
      marker: { line: { width: 1, color: 'rgba(255, 255, 255, 0.5)' }, depthfade: false },
    };
    const layout = {
      width,
      height: target.clientHeight,
      margin: { t: 22, r: 0, b: 0, l: 0 },
      paper_bgcolor: 'rgba(0, 0, 0, 0)',
      font: { family: getComputedStyle(target).fontFamily, size: 12 },
      treemapcolorway: PALETTE,
      // Keeps the scope that the user has clicked into.
      uirevision: 'kept',
    };
    void plotly.react(target, [trace], layout, { displayModeBar: false });
  }, [element, plotly, tiles, width]);

  return error ? <p class="dx-notice">{error}</p> : <div class="dx-treemap" ref={element} />;
}
