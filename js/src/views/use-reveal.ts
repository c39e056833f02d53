import type { RefObject } from 'preact';
import { useEffect } from 'preact/hooks';

/** Scroll once to the element with that label, which may have to wait for its data. */
export function useReveal(within: RefObject<HTMLElement | null>, target?: { label: string }): void {
  useEffect(() => {
    const parent = within.current;
    if (!parent || !target) return;
    const observer = new MutationObserver(() => look());
    const look = () => {
      const found = parent.querySelector(`[aria-label="${CSS.escape(target.label)}"]`);
      if (!found) return;
      observer.disconnect();
      found.scrollIntoView({ block: 'nearest' });
    };
    observer.observe(parent, { childList: true, subtree: true });
    look();
    return () => observer.disconnect();
  }, [within, target]);
}
