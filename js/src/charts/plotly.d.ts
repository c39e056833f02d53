/** The little of plotly.js that we use. */
declare module 'plotly.js/lib/core' {
  const Plotly: {
    register(modules: unknown[]): void;
    react(element: HTMLElement, traces: object[], layout: object, config: object): Promise<unknown>;
    purge(element: HTMLElement): void;
  };
  export default Plotly;
}

declare module 'plotly.js/lib/*' {
  const trace: unknown;
  export default trace;
}
