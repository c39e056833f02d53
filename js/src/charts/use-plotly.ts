import type Plotly from 'plotly.js/lib/core';
import type { RefObject } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';

/** Each is built from the plotly-*.ts of its name. */
type Bundle = 'treemap' | 'sweep';

/** Each host has its own way to get plotly.js. */
export interface PlotlyCode {
  /** Of a module. */
  address: (bundle: Bundle) => string;
  /** The text of the whole library, for logged figures. */
  whole: () => Promise<string>;
}

interface Plotting {
  element: RefObject<HTMLDivElement | null>;
  plotly?: typeof Plotly;
  error?: string;
  width: number;
}

/** plotly reads tags and entities in labels. */
export const asText = (text: string): string =>
  text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);

/** The library once it has loaded, and an element to draw in, with its width. */
export function usePlotly(code: PlotlyCode, bundle: Bundle): Plotting {
  const element = useRef<HTMLDivElement>(null);
  const [plotly, setPlotly] = useState<typeof Plotly>();
  const [error, setError] = useState<string>();
  const [width, setWidth] = useState(0);

  useEffect(() => {
    import(/* webpackIgnore: true */ code.address(bundle)).then(
      (module: { default: typeof Plotly }) => setPlotly(module.default),
      (reason: Error) => setError(`The plot could not be loaded: ${reason.message}`),
    );
  }, [code, bundle]);

  useEffect(() => {
    const target = element.current;
    if (!target) return;
    const observer = new ResizeObserver(() => setWidth(target.clientWidth));
    observer.observe(target);
    return () => {
      observer.disconnect();
      plotly?.purge(target);
    };
  }, [plotly]);

  return { element, plotly, error, width };
}
