/**
 * Run `task` now, and again as many milliseconds after each run as it returns.
 * Runs never overlap, and none starts while the browser's tab is hidden.
 */
export function poll(task: (signal: AbortSignal) => Promise<number>): () => void {
  const controller = new AbortController();
  const { signal } = controller;
  let timer: ReturnType<typeof setTimeout> | undefined;

  async function run(): Promise<void> {
    if (document.hidden) {
      document.addEventListener('visibilitychange', () => void run(), { once: true, signal });
      return;
    }
    const pause = await task(signal);
    if (!signal.aborted) timer = setTimeout(() => void run(), pause);
  }

  // Not at once: several views often subscribe in the same moment.
  timer = setTimeout(() => void run());
  return () => {
    controller.abort();
    clearTimeout(timer);
  };
}
