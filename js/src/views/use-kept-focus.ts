import type { RefObject } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

/** A row that an update moves is taken out of the page for a moment, which ends its focus. */
export function useKeptFocus(): RefObject<HTMLTableElement | null> {
  const table = useRef<HTMLTableElement>(null);
  const focused = document.activeElement as HTMLElement | null;
  useLayoutEffect(() => {
    if (document.activeElement === document.body && table.current?.contains(focused)) {
      focused?.focus({ preventScroll: true });
    }
  });
  return table;
}
