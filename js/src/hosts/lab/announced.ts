const KEY = 'dash-ext:announced';
// Only the sessions of running kernels are announced, so old keys never come up again.
const KEPT = 500;

/** Which findings have had their notification, in any of this browser's pages. */
export class Announced {
  // Still holds when the browser refuses to store anything.
  private readonly here = new Set<string>();

  /** True only the first time for each key. */
  claim(key: string): boolean {
    if (this.here.has(key)) return false;
    this.here.add(key);
    try {
      const stored = localStorage.getItem(KEY)?.split('\n') ?? [];
      if (stored.includes(key)) return false;
      localStorage.setItem(KEY, [...stored, key].slice(-KEPT).join('\n'));
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
    }
    return true;
  }
}
